package roster

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"terraform-provider-talos/talos/internal/lock"
)

// journalLifetime ends the journal of an earlier command, before its process ID comes round again.
const journalLifetime = time.Hour

var errNoJournal = errors.New("a reset cannot be held against what other provider aliases keep, " +
	"as no temporary or cache folder is writable; set TMPDIR to one that is")

// journal is how the provider aliases of one command, which are processes of their own, hear of each other.
// It gives the command's own folder, or "" if there is none.
type journal func() string

func newJournal(folder lock.Folder, run string) journal {
	return sync.OnceValue(func() string {
		if folder() == "" {
			return ""
		}

		all := filepath.Join(folder(), "runs")
		runs, _ := os.ReadDir(all) // At first there are none.

		for _, other := range runs {
			if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > journalLifetime {
				_ = os.RemoveAll(filepath.Join(all, other.Name())) // The next run tries again.
			}
		}

		return filepath.Join(all, run)
	})
}

// EndPlan is for each step of an apply. A command such as test plans again after that, and must start afresh.
func (r *Roster) EndPlan() {
	_ = os.RemoveAll(r.journal()) // Another step may be adding to it, and removes it in turn.
}

// shared is a list that every alias adds to. Equal entries count once.
type shared[T any] struct {
	journal journal
	kind    string

	mu  sync.Mutex
	own []byte // lines of JSON, as in the file
}

// add gives errNoJournal if only this process has the entries.
func (s *shared[T]) add(entries ...T) error {
	if len(entries) == 0 {
		return nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	var lines bytes.Buffer
	for _, entry := range entries {
		_ = json.NewEncoder(&lines).Encode(entry) // It holds only text and numbers.
	}

	s.own = append(s.own, lines.Bytes()...)

	if s.journal() == "" {
		return errNoJournal
	}

	_ = os.MkdirAll(s.journal(), 0o700) // The next call tells.

	file, err := os.OpenFile(filepath.Join(s.journal(), s.kind), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = file.Write(lines.Bytes())
		err = errors.Join(err, file.Close())
	}

	// The folder is gone if an apply has just ended the plan.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errNoJournal
	}

	return nil
}

func (s *shared[T]) all() (entries []T) {
	s.mu.Lock()
	defer s.mu.Unlock()

	var written []byte
	if s.journal() != "" {
		written, _ = os.ReadFile(filepath.Join(s.journal(), s.kind)) // Most plans have none.
	}

	seen := map[string]bool{}

	for line := range strings.Lines(string(s.own) + string(written)) {
		var entry T
		if !seen[line] && json.Unmarshal([]byte(line), &entry) == nil {
			seen[line], entries = true, append(entries, entry)
		}
	}

	return entries
}
