package roster

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// Notices are what one step of an apply tells the later ones, in any provider alias. They hold no secret.
type Notices struct {
	journal journal
	own     sync.Map // for a machine with no writable folder
}

func (n *Notices) path(subject string) string {
	return filepath.Join(n.journal(), fmt.Sprintf("%.8x", sha256.Sum256([]byte(subject))))
}

// Post replaces the notice on a subject. "" takes it back.
func (n *Notices) Post(subject, text string) {
	n.own.Store(subject, text)

	switch {
	case n.journal() == "":
	case text == "":
		_ = os.Remove(n.path(subject)) // Most often there is none.
	default:
		_ = os.MkdirAll(n.journal(), 0o700)
		_ = os.WriteFile(n.path(subject), []byte(text), 0o600) // This alias has it all the same.
	}
}

// Read gives "" where there is none.
func (n *Notices) Read(subject string) string {
	if text, posted := n.own.Load(subject); posted || n.journal() == "" {
		own, _ := text.(string)

		return own
	}

	text, _ := os.ReadFile(n.path(subject)) // Most often there is none.

	return string(text)
}
