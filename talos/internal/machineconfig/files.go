package machineconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"terraform-provider-talos/talos/internal/home"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Dereference gives the text of the file that an argument names after an @, with its path, or else the argument itself.
func Dereference(argument string) (text, path string, _ error) {
	path, named := strings.CutPrefix(strings.TrimSpace(argument), "@")
	if !named {
		return argument, "", nil
	}

	const longestPath = 4096
	if path == "" || len(path) > longestPath || strings.Contains(path, "\n") || strings.Contains(path, ": ") {
		return "", "", errors.New("starts with @, which must be followed by the path of a file and nothing else")
	}
	content, err := readFile(path)
	return string(content), path, err
}

// readInput reads a text that a user gave, and names the cause if it is not yet what it stands for.
func readInput(text, source string) ([]*yamltree.Node, error) {
	roots, err := yamltree.Read(text, source)
	for _, root := range roots {
		if err == nil {
			err = yamltree.CheckDecoded(root)
		}
	}
	return roots, err
}

func readFile(path string) ([]byte, error) {
	path, err := home.Expand(path)
	if err != nil {
		return nil, err
	}
	// A pipe would block on opening, and could not be read again at apply.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fileError(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("is not a regular file")
	case info.Size() > MaxPatchSize:
		return nil, errTooLarge
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxPatchSize+1))
	if err != nil {
		return nil, fileError(err)
	}
	if len(content) > MaxPatchSize {
		return nil, errTooLarge
	}
	return content, nil
}

func fileError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New(`does not exist; a relative path starts at the working directory, so in a module write "@${path.module}/…"`)
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}
