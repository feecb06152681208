package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// makers stands in for the release hosts, with the real catalog pointed at it.
type makers struct {
	toolbox
	files map[string][]byte
	bin   string // all of PATH
}

func newMakers(t *testing.T) *makers {
	m := &makers{files: map[string][]byte{}, bin: t.TempDir()}
	m.dir = filepath.Join(t.TempDir(), "a folder", ".tools")
	t.Setenv("PATH", m.bin)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, ok := m.files["http://"+r.Host+r.URL.Path]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}

		_, _ = w.Write(content)
	}))
	t.Cleanup(server.Close)

	for _, entry := range catalog {
		if entry.download != "" {
			entry.download = strings.Replace(entry.download, "https:/", server.URL, 1)
			entry.checksums = strings.Replace(entry.checksums, "https:/", server.URL, 1)
			entry.linuxOnly = false
			m.catalog = append(m.catalog, entry)
		}
	}

	return m
}

// publish releases a tool whose content is its name, and returns the addresses of the release and its checksums.
func (m *makers) publish(t *testing.T, name string) (download, checksums string) {
	entry, err := m.lookUp(name)
	require.NoError(t, err)

	download = entry.address(entry.download, runtime.GOOS, runtime.GOARCH)
	checksums = entry.address(entry.checksums, runtime.GOOS, runtime.GOARCH)

	member := name
	if strings.HasPrefix(name, "terraform-provider-") {
		member += "_v" + entry.version + "_x5"
	}

	m.files[download] = pack(t, download, member, name)
	sum := sha256.Sum256(m.files[download])

	m.files[checksums] = fmt.Appendf(nil, "%x  other.zip\n%x  %s\n", sha256.Sum256(nil), sum, path.Base(download))
	if strings.HasSuffix(checksums, ".sha256") {
		m.files[checksums] = fmt.Appendf(nil, "%x", sum)
	}

	return download, checksums
}

func pack(t *testing.T, asset, member, content string) []byte {
	var archive bytes.Buffer

	files := [][2]string{{"LICENSE", "not the program"}, {"folder/" + member, content}}

	switch path.Ext(asset) {
	case ".zip":
		writer := zip.NewWriter(&archive)

		for _, file := range files {
			w, err := writer.Create(file[0])
			require.NoError(t, err)
			fmt.Fprint(w, file[1])
		}

		require.NoError(t, writer.Close())
	case ".gz":
		compressed := gzip.NewWriter(&archive)
		writer := tar.NewWriter(compressed)

		for _, file := range files {
			require.NoError(t, writer.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}))
			fmt.Fprint(writer, file[1])
		}

		require.NoError(t, writer.Close())
		require.NoError(t, compressed.Close())
	default:
		archive.WriteString(content)
	}

	return archive.Bytes()
}

func (m *makers) putOnPath(t *testing.T, name, script string) string {
	program := filepath.Join(m.bin, name)
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n"+script+"\n"), 0o755))

	return program
}

func requireContent(t *testing.T, want, program string) {
	t.Helper()

	content, err := os.ReadFile(program)
	require.NoError(t, err)
	require.Equal(t, want, string(content))
}

func TestEveryReleaseInstallsOnce(t *testing.T) {
	m := newMakers(t)

	for _, entry := range m.catalog {
		m.publish(t, entry.name)

		searchPath, err := m.path([]string{entry.name})
		require.NoError(t, err)

		dirs := filepath.SplitList(searchPath)
		require.Equal(t, []string{m.bin}, dirs[1:])
		requireContent(t, entry.name, filepath.Join(dirs[0], entry.name))

		clear(m.files)

		again, err := m.path([]string{entry.name})
		require.NoError(t, err)
		assert.Equal(t, searchPath, again)
	}
}

func TestUnverifiedReleaseIsNotInstalled(t *testing.T) {
	for want, damage := range map[string]func(files map[string][]byte, download, checksums string){
		"does not match its published checksum": func(files map[string][]byte, download, _ string) {
			files[download] = append(files[download], 0)
		},
		"no checksum is published": func(files map[string][]byte, _, checksums string) {
			files[checksums] = bytes.ReplaceAll(files[checksums], []byte("tofu_"), []byte("not-tofu_"))
		},
		"404 Not Found": func(files map[string][]byte, _, checksums string) { delete(files, checksums) },
	} {
		t.Run(want, func(t *testing.T) {
			m := newMakers(t)
			download, checksums := m.publish(t, "tofu")
			damage(m.files, download, checksums)

			_, err := m.path([]string{"tofu"})
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, "put tofu 1.11 or later on PATH")

			left, err := filepath.Glob(filepath.Join(m.dir, "*", "*"))
			require.NoError(t, err)
			assert.Empty(t, left)
		})
	}
}

func TestPathIsUsedWhenNewEnough(t *testing.T) {
	for script, used := range map[string]bool{
		"echo OpenTofu v1.11.0":         true,
		"echo OpenTofu v2.0.0-rc1":      true,
		"echo OpenTofu v1.10.9":         false,
		"echo OpenTofu v1.9.0":          false,
		"echo built with go1.26.2":      false,
		"echo OpenTofu v1.11.0; exit 1": false,
	} {
		t.Run(script, func(t *testing.T) {
			m := newMakers(t)
			m.publish(t, "tofu")
			m.putOnPath(t, "tofu", script)

			searchPath, err := m.path([]string{"tofu"})
			require.NoError(t, err)
			assert.Equal(t, used, searchPath == m.bin)
		})
	}
}

func TestEitherPrefersPathToInstalling(t *testing.T) {
	m := newMakers(t)
	m.publish(t, "tofu")
	m.putOnPath(t, "tofu", "echo OpenTofu v1.6.0")

	program, err := m.either("tofu", "terraform")
	require.NoError(t, err)
	requireContent(t, "tofu", program)

	terraform := m.putOnPath(t, "terraform", "echo Terraform v1.11.0")
	program, err = m.either("tofu", "terraform")
	require.NoError(t, err)
	assert.Equal(t, terraform, program)
}

func TestMicromambaComesBeforeReleases(t *testing.T) {
	t.Setenv("SYSTEM_PATH", os.Getenv("PATH"))

	m := newMakers(t)
	m.publish(t, "tofu")
	m.publish(t, "terraform")
	m.putOnPath(t, "micromamba", `PATH=$SYSTEM_PATH
case "$*" in *"--override-channels --channel conda-forge opentofu="*) ;; *) exit 1 ;; esac
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && printf conda >"$2/bin/tofu" && chmod +x "$2/bin/tofu"`)

	program, err := m.either("tofu")
	require.NoError(t, err)
	requireContent(t, "conda", program)

	program, err = m.either("terraform")
	require.NoError(t, err)
	requireContent(t, "terraform", program)
}

func TestToolsBuiltInAModuleHaveItsVersions(t *testing.T) {
	for _, entry := range catalog {
		if entry.goModule == "" {
			continue
		}

		goMod, err := os.ReadFile(filepath.Join("../..", entry.goModule, "go.mod"))
		require.NoError(t, err)

		pin := regexp.MustCompile(`(?m)^\t(\S+) v` + regexp.QuoteMeta(entry.version) + `$`).FindSubmatch(goMod)
		require.NotNil(t, pin, "%s/go.mod has no version %s for %s", entry.goModule, entry.version, entry.name)
		assert.True(t, strings.HasPrefix(entry.goPackage, string(pin[1])+"/"), "%s is not in %s", entry.goPackage, pin[1])
	}
}
