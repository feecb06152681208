package node

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// keepOldFile renames the file at path and gives its new name, unless the snapshot at next may replace it: it must be
// one of the replaceable digests, and of the same etcd history.
func keepOldFile(path, next string, replaceable []string) (string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return "", nil
	}

	sum := fileDigest(path)
	if slices.Contains(replaceable, sum) && continues(next, path) {
		return "", nil
	}

	// The name comes from the content, so a file that a pipeline puts back before each run is kept once.
	extension := filepath.Ext(path)
	kept := fmt.Sprintf("%s.%.12s%s", strings.TrimSuffix(path, extension), cmp.Or(sum, rand.Text()), extension)

	if err := os.Rename(path, kept); err != nil {
		return "", err
	}

	return kept, nil
}

// fileDigest gives "" for a file that cannot be read.
func fileDigest(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()

	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}

	return fmt.Sprintf("%x", hash.Sum(nil))
}
