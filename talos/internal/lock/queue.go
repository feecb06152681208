package lock

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/gofrs/flock"

	"terraform-provider-talos/talos/internal/retry"
)

// ErrStopped says that the wait for a turn was called off.
var ErrStopped = errors.New("stopped")

// Queue admits a number of holders at once: those of this process in the order in which they came, and those of other
// processes through a file lock for each place. Nil admits everyone.
type Queue struct {
	files  Files
	name   string
	places chan struct{}
	labels sync.Map // of this process's turns
}

// NewQueue gives the queue of that name in the cluster of the files.
func NewQueue(files Files, name string, places int) *Queue {
	return &Queue{files: files, name: name, places: make(chan struct{}, places)}
}

// Turn is a place in a queue. Its holder must leave, and may do so more than once.
type Turn struct {
	// Unshared is set if other processes do not see it, as no folder is writable.
	Unshared bool

	queue *Queue
	file  *flock.Flock
	left  sync.Once
}

// Full reports whether this process holds every place.
func (q *Queue) Full() bool { return q != nil && len(q.places) == cap(q.places) }

// Enter waits for a place, until ctx ends or stop is closed.
func (q *Queue) Enter(ctx context.Context, stop <-chan struct{}) (*Turn, error) {
	turn := &Turn{queue: q}
	if q != nil {
		select {
		case q.places <- struct{}{}:
		case <-stop:
			return nil, ErrStopped
		case <-ctx.Done():
			return nil, ctx.Err()
		}

		for backoff := new(retry.Backoff); !turn.lockFile(); {
			if !backoff.Pause(ctx) {
				turn.Leave()
				return nil, retry.Ended(ctx)
			}
		}
	}

	select {
	case <-stop:
		turn.Leave()
		return nil, ErrStopped
	default:
		return turn, nil
	}
}

func (q *Queue) fileOf(place int) *flock.Flock {
	return flock.New(q.files.path(q.name, strconv.Itoa(place)))
}

// labelOf is a file of its own, as Windows lets nobody read a locked one.
func labelOf(file *flock.Flock) string { return file.Path() + ".label" }

func (t *Turn) lockFile() (done bool) {
	t.Unshared = t.queue.files.Folder() == ""
	for place := 0; place < cap(t.queue.places) && !t.Unshared; place++ {
		file := t.queue.fileOf(place)
		locked, err := file.TryLock()
		if locked {
			t.file = file
			_ = os.Remove(labelOf(file)) // A process that was killed leaves its own.
			return true
		}
		t.Unshared = err != nil
	}
	return t.Unshared
}

// Label tells the other holders what this turn is used for, until it is left.
func (t *Turn) Label(text string) {
	if t.queue != nil {
		t.queue.labels.Store(t, text)
	}
	if t.file != nil {
		_ = os.WriteFile(labelOf(t.file), []byte(text), 0o600) // This process has it all the same.
	}
}

// Leave gives the place up. Nil has none.
func (t *Turn) Leave() {
	if t == nil {
		return
	}
	t.left.Do(func() {
		if t.file != nil {
			_ = os.Remove(labelOf(t.file)) // It may have none.
			_ = t.file.Close()
		}
		if t.queue != nil {
			t.queue.labels.Delete(t)
			<-t.queue.places
		}
	})
}

// Labels gives, sorted, those of the turns that any process holds now.
func (q *Queue) Labels() (labels []string) {
	for _, text := range q.labels.Range {
		labels = append(labels, text.(string)) //nolint:forcetypeassert // Stored by Label.
	}

	for place := 0; place < cap(q.places) && q.files.Folder() != ""; place++ {
		file := q.fileOf(place)
		if text, err := os.ReadFile(labelOf(file)); err == nil {
			if free, _ := file.TryRLock(); !free {
				labels = append(labels, string(text))
			}
			_ = file.Close()
		}
	}

	slices.Sort(labels)
	return slices.Compact(labels)
}
