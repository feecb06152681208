package node

import (
	"bytes"
	"encoding/binary"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
)

// continues reports whether the newer snapshot is of the same etcd cluster as the older, neither rebuilt nor restored
// in between. Only their content can tell: a cluster that is made again at the same address gets the same IDs.
func continues(newerPath, olderPath string) (same bool) {
	// bbolt maps its files into memory, and panics on a malformed one.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()

	viewSnapshot(newerPath, func(newer *bbolt.Tx) {
		viewSnapshot(olderPath, func(older *bbolt.Tx) {
			// Each revision takes a raft entry, and a restore keeps the revisions but begins a new log.
			revisions, entries := lastRevision(newer)-lastRevision(older), raftIndex(newer)-raftIndex(older)
			same = revisions >= 0 && entries >= revisions && sharesRevisions(newer, older)
		})
	})

	return same
}

// sharesRevisions reports whether the newer one still has revisions from the older one's time, and all are the same.
func sharesRevisions(newer, older *bbolt.Tx) bool {
	last, cursor := lastRevision(older), revisionsOf(newer).Cursor()
	shared := last == 0

	for key, record := cursor.First(); key != nil && number(key) <= last; key, record = cursor.Next() {
		if !bytes.Equal(record, revisionsOf(older).Get(key)) {
			return false
		}

		shared = true
	}

	return shared
}

func viewSnapshot(path string, view func(*bbolt.Tx)) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return
	}
	defer db.Close()

	_ = db.View(func(tx *bbolt.Tx) error {
		view(tx)

		return nil
	})
}

// revisionsOf gives each write that is not yet compacted, under a key that starts with its revision.
func revisionsOf(tx *bbolt.Tx) *bbolt.Bucket { return tx.Bucket([]byte("key")) }

func lastRevision(tx *bbolt.Tx) int64 {
	key, _ := revisionsOf(tx).Cursor().Last()

	return number(key)
}

func raftIndex(tx *bbolt.Tx) int64 {
	return number(tx.Bucket([]byte("meta")).Get([]byte("consistent_index")))
}

func number(encoded []byte) int64 {
	if encoded == nil {
		return 0
	}

	return int64(binary.BigEndian.Uint64(encoded))
}
