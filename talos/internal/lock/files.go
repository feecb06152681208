// Package lock has the runs and provider aliases on one computer take turns. Its files may order runs, and their
// absence permits nothing.
package lock

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// Folder is shared by all provider processes of this user and computer. It gives "" if none is writable.
type Folder func() string

// FindFolder prefers the temporary folder, which runs with different homes have in common. It looks at the first use.
func FindFolder(temp string) Folder {
	return sync.OnceValue(func() string {
		const name = "terraform-provider-talos"

		candidates := []string{filepath.Join(cmp.Or(temp, os.TempDir()), fmt.Sprintf("%s-%d", name, os.Getuid()))}
		if cache, err := os.UserCacheDir(); err == nil {
			candidates = append(candidates, filepath.Join(cache, name))
		}

		for _, folder := range candidates {
			_ = os.MkdirAll(folder, 0o700) // The checks below tell.
			// Another user may have made it first, or a link in its place.
			if info, err := os.Lstat(folder); err == nil && info.IsDir() && os.Chmod(folder, 0o700) == nil {
				return folder
			}
		}
		return ""
	})
}

// Files are those of one cluster. They hold no config value.
type Files struct {
	Folder  Folder
	Cluster string
}

func (f Files) path(kind, key string) string {
	return filepath.Join(f.Folder(), fmt.Sprintf("%.16s.%s.%.8x", f.Cluster, kind, sha256.Sum256([]byte(key))))
}

// Write leaves a note for other processes. It does nothing where it cannot: a Turn tells of that.
func (f Files) Write(kind, text string) {
	if f.Folder() != "" {
		_ = os.WriteFile(f.path(kind, ""), []byte(text), 0o600)
	}
}

// Read gives a note, and reports whether there is one.
func (f Files) Read(kind string) (string, bool) {
	if f.Folder() == "" {
		return "", false
	}
	text, err := os.ReadFile(f.path(kind, ""))
	return string(text), err == nil
}

// Remove takes a note back.
func (f Files) Remove(kind string) {
	if f.Folder() != "" {
		_ = os.Remove(f.path(kind, "")) // Most often there is none.
	}
}

// Keys names clusters by their Talos CAs.
type Keys struct {
	Folder Folder

	mu   sync.Mutex
	byCA map[string]string
}

// Of gives the first CA under which the cluster was seen, or "" for no CA. The credentials of a rotation trust the old
// and the new one, and so tie them together.
func (k *Keys) Of(cas []string) (key string) {
	const alias = "alias"

	k.mu.Lock()
	defer k.mu.Unlock()

	for _, ca := range cas {
		key = cmp.Or(key, k.byCA[ca])
	}
	for _, ca := range cas {
		if key == "" {
			key, _ = Files{k.Folder, ca}.Read(alias)
		}
	}
	if k.byCA == nil {
		k.byCA = map[string]string{}
	}

	for _, ca := range cas {
		key = cmp.Or(key, ca)
		if files := (Files{k.Folder, ca}); k.byCA[ca] == "" && ca != key {
			if _, stored := files.Read(alias); !stored {
				files.Write(alias, key)
			}
		}
		k.byCA[ca] = cmp.Or(k.byCA[ca], key)
	}
	return key
}
