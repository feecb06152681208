package provider

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/home"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type etcdSnapshotModel struct {
	connection

	Path       attr.String `attr:"path"`
	UploadURL  attr.String `attr:"upload_url_wo"`
	UploadedTo attr.String `attr:"uploaded_to"`
	Triggers   attr.Map    `attr:"triggers"`
	SHA256     attr.String `attr:"sha256"`
	TakenAt    attr.String `attr:"taken_at"`
}

type etcdSnapshotCall = sdkserver.Call[etcdSnapshotModel]

// earlierSnapshots are the digests of what this resource wrote to its path before sha256, newest first. A computer
// that did not take the last snapshot still has one of them.
var earlierSnapshots = sdkserver.Note[[]string]{Name: "earlier_snapshots"}

const maxEarlierSnapshots = 32

// writtenAt tells where the last snapshot's file was written.
var writtenAt = sdkserver.Note[string]{Name: "written_at"}

func (s *session) etcdSnapshotResource() sdkserver.Resource[etcdSnapshotModel] {
	return sdkserver.Resource[etcdSnapshotModel]{
		Description: "Saves a snapshot of etcd to a file or a presigned URL, as `talosctl etcd snapshot` does: at create, and when `path`, " +
			"the URL's object or `triggers` change. The snapshot is verified, never enters state, and is kept on destroy. `node` must be a control plane.",
		Schema: connectionSchema().With(sdkserver.Schema{
			"path": optionalString("File to write, with mode 0600. Missing directories are made. A file that is there is kept " +
				"under another name, unless this resource wrote it and etcd was neither rebuilt nor restored since."),
			"upload_url_wo": writeOnly(optionalString("Presigned URL to PUT the snapshot to, in place of `path` or beside it. It replaces an " +
				"object that is there. A new query alone takes no snapshot, and a plan that takes none needs no URL.")),
			"uploaded_to": outputString("That URL without its query, or empty if the last snapshot was not uploaded."),
			"triggers":    optionalMap("Any values. When one changes, a new snapshot is taken."),
			"sha256":      outputString("SHA-256 of the snapshot, as `sha256sum` prints it."),
			"taken_at":    outputString("When the snapshot was taken, in RFC 3339."),
		}),
		Timeouts: sdkserver.Timeouts{Create: true, Update: true, Default: 10 * time.Minute},
		Plan:     s.planEtcdSnapshot,
		Create:   s.applyEtcdSnapshot,
		Read:     readEtcdSnapshot,
		Update:   s.applyEtcdSnapshot,
	}
}

func (s *session) planEtcdSnapshot(_ context.Context, c *etcdSnapshotCall) error {
	given := c.Config.UploadURL
	url, urlErr := parseSnapshotURL("upload_url_wo", given)
	_, pathErr := home.Expand(c.Next.Path.Value)
	connectionErr := s.checkConnection(c.Prior.connection, c.Config.connection)

	retargeted := !given.IsKnown() || given.IsSet() && url.String() != c.Prior.UploadedTo.Value
	if !c.Creating() && !retargeted && c.Next.Path.Equal(c.Prior.Path) && c.Next.Triggers.Equal(c.Prior.Triggers) {
		return errors.Join(connectionErr, problem.Blame("path", pathErr))
	}

	attr.SetUnknown(&c.Next.SHA256, &c.Next.TakenAt, &c.Next.UploadedTo)

	switch {
	case !c.Next.Path.IsSet() && given.IsNull():
		pathErr = errors.New("is empty; name the file to write, or set upload_url_wo")
	case given.IsNull() && c.Prior.UploadedTo.IsSet():
		c.Warn(problem.New("upload_url_wo", "is unset, so unlike the last snapshot this one is not uploaded"))
	}

	return errors.Join(connectionErr, problem.Blame("path", pathErr), urlErr)
}

func (s *session) applyEtcdSnapshot(ctx context.Context, c *etcdSnapshotCall) error {
	if c.Next.SHA256.IsKnown() {
		return nil
	}

	url, urlErr := parseSnapshotURL("upload_url_wo", c.Config.UploadURL)
	path, pathErr := home.Expand(c.Next.Path.Value)
	machine, err := s.machine(c.Config.connection)

	if err := errors.Join(err, problem.Blame("path", pathErr), urlErr); err != nil {
		return err
	}

	c.Next.UploadedTo.Set(url.String())
	upload := func(file *os.File) error {
		ctx, cancel := context.WithTimeout(ctx, c.Timeout())
		defer cancel()

		return problem.Blame("upload_url_wo", url.Put(ctx, file))
	}

	if path == "" {
		return withTemporaryFile(func(file *os.File) error {
			sum, err := ask(ctx, machine, c.Timeout(), func(client *node.Client, ctx context.Context) (string, error) { return client.WriteSnapshot(ctx, file) })
			if c.Next.setTaken(sum); err != nil {
				return err
			}

			return upload(file)
		})
	}

	if err := saveSnapshot(ctx, c, machine, path); err != nil || !c.Config.UploadURL.IsSet() {
		return err
	}

	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	return upload(file)
}

func (m *etcdSnapshotModel) setTaken(sum string) {
	m.SHA256.Set(sum)
	m.TakenAt.Set(time.Now().UTC().Format(time.RFC3339))
}

func saveSnapshot(ctx context.Context, c *etcdSnapshotCall, machine observe.Machine, path string) error {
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
	writtenAt.Set(c.Operation, placeOf(path))
	c.Next.setTaken(saved.SHA256)

	return nil
}

// placeOf tells a path on this computer from the same one on another. Runners made from one image can share a hostname,
// but not a boot.
func placeOf(path string) string {
	hostname, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Only Linux has it.
	absolute, _ := filepath.Abs(path)

	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(boot, hostname, absolute)))
}

// readEtcdSnapshot does not plan a missing file again: a later snapshot is not the same backup, and
// during a recovery it would be one of an empty cluster.
func readEtcdSnapshot(_ context.Context, c *etcdSnapshotCall) error {
	written := c.Prior.Path.Value

	path, err := home.Expand(written)
	if err != nil {
		return nil //nolint:nilerr // The plan reports it.
	}

	if _, err := os.Stat(path); path == "" || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}

	if _, err := os.Stat(written); err == nil {
		c.Warn(problem.New("path", "the snapshot is at ./%s, in a folder named ~, as release 0.4.0 wrote it; move it to %s", written, path))
	} else if !c.Prior.UploadedTo.IsSet() && writtenAt.Get(c.Operation) == placeOf(path) {
		c.Warn(problem.New("path", "the snapshot of %s is no longer at %s; to take a new one, change triggers", c.Prior.TakenAt.Value, path))
	}

	return nil
}
