package node

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

// etcdDatabase has one letter for each revision, and a space for one that is compacted.
func etcdDatabase(t *testing.T, raftIndex uint64, revisions string) string {
	t.Helper()

	path := filepath.Join(t.TempDir(), "etcd.snapshot")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
	require.NoError(t, err)

	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		meta, _ := tx.CreateBucket([]byte("meta"))
		keys, _ := tx.CreateBucket([]byte("key"))

		for i, record := range []byte(revisions) {
			if record != ' ' {
				require.NoError(t, keys.Put(binary.BigEndian.AppendUint64(nil, uint64(i+1)), []byte{record}))
			}
		}

		return meta.Put([]byte("consistent_index"), binary.BigEndian.AppendUint64(nil, raftIndex))
	}))
	require.NoError(t, db.Close())

	return path
}

func TestOnlyTheSameClusterContinuesASnapshot(t *testing.T) {
	t.Parallel()

	older := etcdDatabase(t, 10, "abcd")

	for name, newer := range map[string]struct {
		raftIndex uint64
		revisions string
		want      bool
	}{
		"idle":                              {10, "abcd", true},
		"written to and compacted":          {15, "a  defg", true},
		"rebuilt":                           {99, "", false},
		"rebuilt and grown":                 {99, "ABCDEFG", false},
		"nothing in common":                 {99, "    efg", false},
		"restored from it":                  {1, "abcd", false},
		"restored from it and grown":        {12, "abcdefghijklmno", false},
		"restored from an older one":        {99, "ab", false},
		"restored from an older one, grown": {99, "abCDEFG", false},
	} {
		assert.Equal(t, newer.want, continues(etcdDatabase(t, newer.raftIndex, newer.revisions), older), name)
	}

	malformed := etcdDatabase(t, 10, "abcd")
	require.NoError(t, os.Truncate(malformed, int64(2*os.Getpagesize())))
	assert.False(t, continues(malformed, older))
}

func TestAFileThatComesBackIsKeptOnce(t *testing.T) {
	t.Parallel()

	folder, next := t.TempDir(), etcdDatabase(t, 1, "a")
	path := filepath.Join(folder, "etcd.db")

	for range 2 {
		require.NoError(t, os.WriteFile(path, []byte("abc"), 0o600))

		kept, err := keepOldFile(path, next, nil)
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(folder, "etcd.ba7816bf8f01.db"), kept)
		assert.FileExists(t, kept)
	}
}
