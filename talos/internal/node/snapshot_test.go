package node_test

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
)

func TestVerifySnapshot(t *testing.T) {
	t.Parallel()

	database := bytes.Repeat([]byte("etcd"), 4096)
	sum, sumOfNothing := sha256.Sum256(database), sha256.Sum256(nil)
	whole := slices.Concat(database, sum[:])

	verify := func(content []byte) error {
		path := filepath.Join(t.TempDir(), "etcd.snapshot")
		require.NoError(t, os.WriteFile(path, content, 0o600))

		return node.VerifySnapshot(path)
	}

	require.NoError(t, verify(whole))

	assert.ErrorContains(t, verify(slices.Concat([]byte("E"), whole[1:])), "its checksum does not match")
	assert.ErrorContains(t, verify(whole[:len(whole)-512]), "its checksum does not match")
	assert.ErrorContains(t, verify(whole[:1000]), "its 1000 bytes do not end in a checksum")
	assert.ErrorContains(t, verify(database), "do not end in a checksum")
	assert.ErrorContains(t, verify(sumOfNothing[:]), "do not end in a checksum")
	assert.ErrorContains(t, verify(nil), "do not end in a checksum")
	assert.ErrorContains(t, node.VerifySnapshot(t.TempDir()), "is not a file")
	assert.ErrorIs(t, node.VerifySnapshot(filepath.Join(t.TempDir(), "absent")), os.ErrNotExist)
}
