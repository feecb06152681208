package talostest

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	snapshotChunk = 32 << 10
	boltPage      = 4096
	boltMagic     = 0xED0CDAED
	// objectsMarker introduces the Kubernetes objects in a modelled snapshot.
	objectsMarker = "talostest objects\n"
)

// encodeSnapshot has the frame of a real snapshot: bbolt's two meta pages, whole pages of data, and a SHA-256.
func encodeSnapshot(objects []byte) []byte {
	database := append(make([]byte, 2*boltPage), objectsMarker...)
	database = append(database, objects...)
	database = append(database, make([]byte, boltPage-len(database)%boltPage)...)

	for id := range uint64(2) {
		page, order := database[id*boltPage:], binary.LittleEndian
		order.PutUint64(page, id)
		order.PutUint16(page[8:], 4) // a meta page
		order.PutUint32(page[16:], boltMagic)
		order.PutUint32(page[20:], 2) // the format's version
		order.PutUint32(page[24:], boltPage)
		order.PutUint64(page[56:], uint64(len(database))/boltPage)

		checksum := fnv.New64a()
		_, _ = checksum.Write(page[16:72]) // never fails
		order.PutUint64(page[72:], checksum.Sum64())
	}

	sum := sha256.Sum256(database)

	return append(database, sum[:]...)
}

// decodeSnapshot checks a snapshot as etcd does, and returns its objects if it is a modelled one.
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

	return bytes.TrimRight(objects, "\x00"), nil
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

	if n.has(CorruptSnapshot) {
		snapshot[len(snapshot)/2] ^= 0xff
	}

	if n.has(TruncatedSnapshot) {
		snapshot = snapshot[:len(snapshot)/2]
	}

	for chunk := range slices.Chunk(snapshot, snapshotChunk) {
		if err = stream.Send(&common.Data{Bytes: chunk}); err != nil {
			return err
		}
	}

	return nil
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
