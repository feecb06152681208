package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// downloadRelease fetches the makers' release, checks it against their checksums and unpacks the program.
func downloadRelease(t tool, scratch string) (string, error) {
	if t.linuxOnly && runtime.GOOS != "linux" {
		return "", errors.New("this version is released for Linux only")
	}

	if t.download == "" {
		return "", errors.New("it comes from conda-forge only, which needs micromamba")
	}

	address := t.address(t.download, runtime.GOOS, runtime.GOARCH)
	asset := path.Base(address)

	list, err := get(t.address(t.checksums, runtime.GOOS, runtime.GOARCH))
	if err != nil {
		return "", err
	}

	want, err := checksumOf(asset, string(list))
	if err != nil {
		return "", err
	}

	content, err := get(address)
	if err != nil {
		return "", err
	}

	if sum := sha256.Sum256(content); !strings.EqualFold(hex.EncodeToString(sum[:]), want) {
		return "", fmt.Errorf("%s does not match its published checksum", asset)
	}

	switch {
	case strings.HasSuffix(asset, ".zip"):
		content, err = fromZip(t, content)
	case strings.HasSuffix(asset, ".tar.gz"):
		content, err = fromTarball(t, content)
	}

	if err != nil {
		return "", fmt.Errorf("%s: %w", asset, err)
	}

	program := filepath.Join(scratch, t.name)

	return program, os.WriteFile(program, content, 0o755)
}

func get(address string) ([]byte, error) {
	client := http.Client{Timeout: 15 * time.Minute}

	response, err := client.Get(address)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", address, response.Status)
	}

	return io.ReadAll(response.Body)
}

// checksumOf reads sha256sum's format, or the lone digest that Kubernetes publishes for each file.
func checksumOf(asset, list string) (string, error) {
	if fields := strings.Fields(list); len(fields) == 1 {
		return fields[0], nil
	}

	for line := range strings.Lines(list) {
		if fields := strings.Fields(line); len(fields) == 2 && path.Base(strings.TrimPrefix(fields[1], "*")) == asset {
			return fields[0], nil
		}
	}

	return "", fmt.Errorf("no checksum is published for %s", asset)
}

func fromZip(t tool, archive []byte) ([]byte, error) {
	reader, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}

	for _, file := range reader.File {
		if file.Mode().IsRegular() && t.isProgram(path.Base(file.Name)) {
			content, err := file.Open()
			if err != nil {
				return nil, err
			}

			return io.ReadAll(content)
		}
	}

	return nil, fmt.Errorf("holds no %s", t.name)
}

func fromTarball(t tool, archive []byte) ([]byte, error) {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}

	reader := tar.NewReader(plain)

	for {
		header, err := reader.Next()

		switch {
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("holds no %s", t.name)
		case err != nil:
			return nil, err
		case header.Typeflag == tar.TypeReg && t.isProgram(path.Base(header.Name)):
			return io.ReadAll(reader)
		}
	}
}
