package talostest

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"go.etcd.io/bbolt"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	snapshotChunk = 32 << 10
	// objectsMarker introduces the Kubernetes objects in a modelled snapshot.
	objectsMarker = "talostest objects\n"
)

// encodeSnapshot has the frame of a real snapshot: a bbolt database with a record for each revision that is not yet
// compacted and the index of the last raft entry, then its SHA-256.
func encodeSnapshot(objects []byte) ([]byte, error) {
	var saved savedObjects
	if err := json.Unmarshal(objects, &saved); err != nil {
		return nil, err
	}

	revisionKey := func(revision uint64) string {
		return string(binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, revision), '_'), 0))
	}

	records := map[string][]byte{revisionKey(saved.Revision): []byte("a renewed lease")}

	for _, item := range saved.Items {
		revision, _ := strconv.ParseUint(stringAt(item, "metadata", "resourceVersion"), 10, 64)
		records[revisionKey(revision)] = []byte(stringAt(item, "metadata", "uid"))
	}

	database, err := encodeDatabase(map[string]map[string][]byte{
		"key":       records,
		"meta":      {"consistent_index": binary.BigEndian.AppendUint64(nil, saved.RaftIndex)},
		"talostest": {"objects": append([]byte(objectsMarker), objects...)},
	})
	sum := sha256.Sum256(database)

	return append(database, sum[:]...), err
}

func encodeDatabase(buckets map[string]map[string][]byte) ([]byte, error) {
	folder, err := os.MkdirTemp("", "talostest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)

	db, err := bbolt.Open(filepath.Join(folder, "db"), 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return nil, err
	}
	defer db.Close()

	err = db.Update(func(tx *bbolt.Tx) error {
		for name, records := range buckets {
			bucket, err := tx.CreateBucket([]byte(name))
			if err != nil {
				return err
			}

			for key, value := range records {
				if err := bucket.Put([]byte(key), value); err != nil {
					return err
				}
			}
		}

		return nil
	})
	if err != nil {
		return nil, err
	}

	var database bytes.Buffer

	err = db.View(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(&database)

		return err
	})

	return database.Bytes(), err
}

// decodeSnapshot checks a snapshot as etcd does, and returns what starts with its objects if it is a modelled one.
func decodeSnapshot(snapshot []byte, skipHashCheck bool) ([]byte, error) {
	if len(snapshot) == 0 {
		return nil, errors.New("no snapshot was uploaded")
	}

	database, hasHash := snapshot, len(snapshot)%512 == sha256.Size
	if hasHash {
		database = snapshot[:len(snapshot)-sha256.Size]
	}

	switch sum := sha256.Sum256(database); {
	case skipHashCheck:
	case !hasHash:
		return nil, errors.New("snapshot missing hash but --skip-hash-check=false")
	case !bytes.HasSuffix(snapshot, sum[:]):
		return nil, fmt.Errorf("expected sha256 %x, got %x", snapshot[len(database):], sum)
	}

	_, objects, _ := bytes.Cut(database, []byte(objectsMarker))

	return objects, nil
}

func (machineService) EtcdSnapshot(_ *machine.EtcdSnapshotRequest, stream grpc.ServerStreamingServer[common.Data]) error {
	ctx := stream.Context()
	n := callOf(ctx).node

	var (
		contact etcdContact
		objects []byte
	)

	err := withEtcd(ctx, "etcd snapshot", localMember, func(cluster *etcdCluster) (err error) {
		contact = n.member.contact()
		objects, err = cluster.objects.dump()

		return err
	})
	if err != nil {
		return err
	}

	snapshot, err := n.network.etcd.snapshot(ctx, contact, objects)
	if err != nil {
		return fmt.Errorf("failed reading etcd snapshot: %w", err)
	}

	send := func(data []byte) error {
		for chunk := range slices.Chunk(data, snapshotChunk) {
			if err := stream.Send(&common.Data{Bytes: chunk}); err != nil {
				return err
			}
		}

		return nil
	}

	if n.snapshotPadding > 0 {
		hash := sha256.New()

		for _, part := range append([][]byte{snapshot[:len(snapshot)-sha256.Size]}, slices.Repeat([][]byte{make([]byte, 1<<20)}, n.snapshotPadding)...) {
			if hash.Write(part); send(part) != nil {
				return ctx.Err()
			}
		}

		return send(hash.Sum(nil))
	}

	if n.has(CorruptSnapshot) {
		snapshot[len(snapshot)/2] ^= 0xff
	}

	if n.has(TruncatedSnapshot) {
		snapshot = snapshot[:len(snapshot)/2]
	}

	return send(snapshot)
}

// EtcdRecover stores whatever it is sent: damage shows only when etcd starts from it.
func (machineService) EtcdRecover(stream grpc.ClientStreamingServer[common.Data, machine.EtcdRecoverResponse]) error {
	c := callOf(stream.Context())

	err := c.inspect(func() error {
		if !c.boot.servicesUp {
			return status.Error(codes.FailedPrecondition, "etcd service is not ready for recovery yet")
		}

		return c.node.requireControlPlane("etcd recover")
	})
	if err != nil {
		return err
	}

	var snapshot []byte

	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}

		snapshot = append(snapshot, chunk.GetBytes()...)
	}

	c.node.network.update(func() { c.boot.etcd.uploaded = snapshot })

	return stream.SendAndClose(&machine.EtcdRecoverResponse{Messages: []*machine.EtcdRecover{{}}})
}
