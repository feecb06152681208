package node

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
)

const (
	// A snapshot is etcd's database, a whole number of sectors long, and then the database's SHA-256.
	sectorSize = 512

	uploadChunkSize = 256 << 10
)

// VerifySnapshot checks that the file is a whole etcd snapshot. A node accepts a damaged one, and its etcd then fails.
func VerifySnapshot(path string) error {
	file, err := openSnapshot(path)
	if err != nil {
		return err
	}

	return file.Close()
}

func openSnapshot(path string) (*os.File, error) {
	// Opening a pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the snapshot: %w", err)
	}

	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; give the path of an etcd snapshot", path)
	}

	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the snapshot: %w", err)
	}

	if err := CheckSnapshot(path, file); err != nil {
		_ = file.Close()

		return nil, err
	}

	return file, nil
}

// CheckSnapshot is VerifySnapshot for an open file, which its error calls by the name.
func CheckSnapshot(name string, file *os.File) error {
	if _, err := checkSnapshot(file); err != nil {
		return fmt.Errorf("%s is damaged or no etcd snapshot: %w; use an intact, uncompressed one", name, err)
	}

	return nil
}

// checkSnapshot gives the SHA-256 of the whole file, as sha256sum prints it.
func checkSnapshot(file *os.File) (string, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}

	size := info.Size()
	if size < sectorSize || size%sectorSize != sha256.Size {
		return "", fmt.Errorf("its %d bytes do not end in a checksum", size)
	}

	hash, content := sha256.New(), io.NewSectionReader(file, 0, size)
	if _, err := io.CopyN(hash, content, size-sha256.Size); err != nil {
		return "", err
	}

	want := hash.Sum(nil)

	trailer, err := io.ReadAll(io.TeeReader(content, hash))
	if err != nil {
		return "", err
	}

	if !bytes.Equal(trailer, want) {
		return "", errors.New("its checksum does not match")
	}

	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// UploadSnapshot verifies the file and sends it to the node, for a Bootstrap from it.
// It retries until ctx ends.
func (c *Client) UploadSnapshot(ctx context.Context, path string) error {
	file, err := openSnapshot(path)
	if err != nil {
		return err
	}
	defer file.Close()

	defer c.announce(ctx, "receiving the etcd snapshot")()

	return Poll(ctx, func(ctx context.Context) error {
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}

		return c.Call(ctx, 0, func(ctx context.Context, talos *client.Client) error { return upload(ctx, talos, file) })
	})
}

func upload(ctx context.Context, talos *client.Client, snapshot io.Reader) error {
	stream, err := talos.MachineClient.EtcdRecover(ctx)
	if err != nil {
		return err
	}

	for {
		// gRPC may still hold the chunk before.
		chunk := make([]byte, uploadChunkSize)

		n, err := snapshot.Read(chunk)
		if err == nil {
			err = stream.Send(&common.Data{Bytes: chunk[:n]})
		}

		// From Send, EOF means that the node has answered early.
		if errors.Is(err, io.EOF) {
			_, err = client.FilterMessages(stream.CloseAndRecv())

			return err
		}

		if err != nil {
			return err
		}
	}
}

// SavedSnapshot tells what SaveSnapshot did.
type SavedSnapshot struct {
	SHA256 string
	// Kept is the new name of the file that was at the path, if that was kept. It is set even beside an error.
	Kept string
}

// SaveSnapshot streams a snapshot of etcd to path, where it appears whole, verified and readable by its owner alone.
// A file that is there is kept under another name, unless it has one of the replaceable digests and is of the same
// cluster. It retries until ctx ends.
func (c *Client) SaveSnapshot(ctx context.Context, path string, replaceable []string) (saved SavedSnapshot, _ error) {
	file, err := createBeside(path)
	if err != nil {
		return saved, fmt.Errorf("cannot write the snapshot to %s: %w", path, err)
	}

	defer os.Remove(file.Name())
	defer file.Close()

	if saved.SHA256, err = c.WriteSnapshot(ctx, file); err != nil {
		return saved, err
	}

	if saved.Kept, err = commit(file, path, replaceable); err != nil {
		return saved, fmt.Errorf("cannot write the snapshot to %s: %w", path, err)
	}

	return saved, nil
}

// WriteSnapshot streams a snapshot of etcd over the file, verifies it, and gives its SHA-256. It retries until ctx ends.
func (c *Client) WriteSnapshot(ctx context.Context, file *os.File) (sum string, err error) {
	// Without etcd the call blocks. A backup role may not ask this, so only a clear no counts.
	if has, err := c.HasEtcdData(ctx); err == nil && !has {
		return "", Errorf(c.target, "has no etcd to take a snapshot of").WithHint("add depends_on for talos_bootstrap, or name a member of the cluster")
	}

	defer c.announce(ctx, "sending an etcd snapshot")()

	err = Poll(ctx, func(ctx context.Context) error {
		return c.settleUntrusted(ctx, c.Call(ctx, 0, func(ctx context.Context, talos *client.Client) error { return download(ctx, talos, file) }))
	})
	if err != nil {
		return "", err
	}

	if sum, err = checkSnapshot(file); err != nil {
		return "", Errorf(c.target, "sent a damaged snapshot: %v", err).WithHint("nothing was written; apply again, or take it from another control plane")
	}

	return sum, nil
}

// createBeside makes a file of mode 0600 that a rename can put in the place of path.
func createBeside(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() || path == "" || os.IsPathSeparator(path[len(path)-1]) {
		return nil, errors.New("it is not a regular file; end the path in a file name")
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}

	return os.CreateTemp(filepath.Dir(path), ".etcd-snapshot-*.part")
}

// download reads the stream itself, since machinery's reader takes a cancelled one for a finished one.
func download(ctx context.Context, talos *client.Client, file *os.File) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}

	if err := file.Truncate(0); err != nil {
		return err
	}

	stream, err := talos.MachineClient.EtcdSnapshot(ctx, &machine.EtcdSnapshotRequest{})
	if err != nil {
		return err
	}

	for {
		data, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}

		if err != nil {
			return err
		}

		if _, err := file.Write(data.GetBytes()); err != nil {
			return fmt.Errorf("cannot write the snapshot: %w", err)
		}
	}
}

func commit(file *os.File, path string, replaceable []string) (kept string, err error) {
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return "", err
	}

	if kept, err = keepOldFile(path, file.Name(), replaceable); err != nil {
		return "", err
	}

	if err := os.Rename(file.Name(), path); err != nil {
		return kept, err
	}

	// This makes the rename survive a crash, where the system can.
	if directory, err := os.Open(filepath.Dir(path)); err == nil {
		_ = directory.Sync()
		_ = directory.Close()
	}

	return kept, nil
}
