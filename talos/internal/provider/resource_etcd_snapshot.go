package provider

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/home"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type etcdSnapshotModel struct {
	connection

	Path     attr.String `attr:"path"`
	Triggers attr.Map    `attr:"triggers"`
	SHA256   attr.String `attr:"sha256"`
	TakenAt  attr.String `attr:"taken_at"`
}

type etcdSnapshotCall = sdkserver.Call[etcdSnapshotModel]

// earlierSnapshots are the digests of what this resource wrote to its path before sha256, newest first. A computer
// that did not take the last snapshot still has one of them.
var earlierSnapshots = sdkserver.Note[[]string]{Name: "earlier_snapshots"}

const maxEarlierSnapshots = 32

func (s *session) etcdSnapshotResource() sdkserver.Resource[etcdSnapshotModel] {
	return sdkserver.Resource[etcdSnapshotModel]{
		Description: "Saves a snapshot of etcd to a local file, as `talosctl etcd snapshot` does: at create, and when `path` or " +
			"`triggers` change. The snapshot is verified, never enters state, and is kept on destroy. `node` must be a control plane.",
		Schema: connectionSchema().With(sdkserver.Schema{
			"path": requiredString("File to write, with mode 0600. Missing directories are made. A file that is there is kept " +
				"under another name, unless this resource wrote it and etcd was neither rebuilt nor restored since."),
			"triggers": optionalMap("Any values. When one changes, a new snapshot is taken."),
			"sha256":   outputString("SHA-256 of the file, as `sha256sum` prints it."),
			"taken_at": outputString("When the snapshot was taken, in RFC 3339."),
		}),
		Timeouts: sdkserver.Timeouts{Create: true, Update: true, Default: 10 * time.Minute},
		Plan:     s.planEtcdSnapshot,
		Create:   s.applyEtcdSnapshot,
		Read:     readEtcdSnapshot,
		Update:   s.applyEtcdSnapshot,
	}
}

func (s *session) planEtcdSnapshot(_ context.Context, c *etcdSnapshotCall) error {
	if !c.Next.Path.Equal(c.Prior.Path) || !c.Next.Triggers.Equal(c.Prior.Triggers) {
		attr.SetUnknown(&c.Next.SHA256, &c.Next.TakenAt)
	}

	_, pathErr := home.Expand(c.Next.Path.Value)
	pathErr = problem.Blame("path", pathErr)

	if !c.Next.Path.IsSet() {
		pathErr = problem.New("path", "is empty; name the file to write")
	}

	return errors.Join(s.checkConnection(c.Prior.connection, c.Config.connection), pathErr)
}

func (s *session) applyEtcdSnapshot(ctx context.Context, c *etcdSnapshotCall) error {
	if c.Next.SHA256.IsKnown() {
		return nil
	}

	path, pathErr := home.Expand(c.Next.Path.Value)
	machine, err := s.machine(c.Config.connection)

	if err := errors.Join(err, problem.Blame("path", pathErr)); err != nil {
		return err
	}

	var replaceable []string
	if c.Next.Path.Equal(c.Prior.Path) {
		replaceable = append([]string{c.Prior.SHA256.Value}, earlierSnapshots.Get(c.Operation)...)
	}

	saved, err := ask(ctx, machine, c.Timeout(), func(client *node.Client, ctx context.Context) (node.SavedSnapshot, error) {
		return client.SaveSnapshot(ctx, path, replaceable)
	})
	if saved.Kept != "" {
		c.Warn(problem.New("path", "the file that was at %s is kept as %s, since it is not this resource's snapshot of the "+
			"running etcd cluster; restore from that one, or delete it", path, saved.Kept))
	}

	if err != nil {
		return err
	}

	earlierSnapshots.Set(c.Operation, replaceable[:min(len(replaceable), maxEarlierSnapshots)])
	c.Next.SHA256.Set(saved.SHA256)
	c.Next.TakenAt.Set(time.Now().UTC().Format(time.RFC3339))

	return nil
}

// readEtcdSnapshot does not plan a missing file again: a later snapshot is not the same backup, and
// during a recovery it would be one of an empty cluster.
func readEtcdSnapshot(_ context.Context, c *etcdSnapshotCall) error {
	written := c.Prior.Path.Value

	path, err := home.Expand(written)
	if err != nil {
		return nil //nolint:nilerr // The plan reports it.
	}

	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}

	if _, err := os.Stat(written); err == nil {
		c.Warn(problem.New("path", "the snapshot is at ./%s, in a folder named ~, as release 0.4.0 wrote it; move it to %s", written, path))
	} else {
		c.Warn(problem.New("path", "the snapshot of %s is no longer at %s; to take a new one, change triggers", c.Prior.TakenAt.Value, path))
	}

	return nil
}
