package lock_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/lock"
)

// queues gives the same queue as two processes have it.
func queues(t *testing.T, places int) (a, b *lock.Queue) {
	folder := t.TempDir()
	files := lock.Files{Folder: func() string { return folder }, Cluster: "demo"}

	return lock.NewQueue(files, "worker", places), lock.NewQueue(files, "worker", places)
}

func TestProcessesSharePlacesAndSeeEachOthersLabels(t *testing.T) {
	a, b := queues(t, 2)

	first, err := a.Enter(t.Context(), nil)
	require.NoError(t, err)
	second, err := b.Enter(t.Context(), nil)
	require.NoError(t, err)

	defer second.Leave()

	first.Label("one")
	assert.Equal(t, []string{"one"}, b.Labels())
	second.Label("two")
	assert.Equal(t, []string{"one", "two"}, a.Labels())

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()

	_, err = b.Enter(brief, nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	first.Leave()
	first.Leave()
	assert.Equal(t, []string{"two"}, b.Labels())

	third, err := b.Enter(t.Context(), nil)
	require.NoError(t, err)
	third.Leave()
}

func TestAStopEndsTheWaitAndFreesThePlace(t *testing.T) {
	q, _ := queues(t, 1)
	stop := make(chan struct{})
	close(stop)

	_, err := q.Enter(t.Context(), stop)
	require.ErrorIs(t, err, lock.ErrStopped)
	assert.False(t, q.Full())
}

func TestTheFolderFallsBackToTheCacheFolder(t *testing.T) {
	home := t.TempDir()
	file := filepath.Join(home, "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))

	// Not even root can make a folder inside a file.
	t.Setenv("TMPDIR", file)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("HOME", home)

	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(cache, "terraform-provider-talos"), lock.FindFolder("")())

	t.Setenv("HOME", file)
	assert.Empty(t, lock.FindFolder("")())
}
