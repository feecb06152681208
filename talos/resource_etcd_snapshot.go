package talos

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/node"
)

func etcdSnapshotResource() resourceType {
	return resourceType{
		description: "Saves a snapshot of etcd to a local file, as `talosctl etcd snapshot` does: at create, and when `path` or " +
			"`triggers` change. The snapshot is verified, never enters state, and is kept on destroy. `node` must be a control plane.",
		attributes: managedConnectionAttributes().with(attributes{
			"path": requiredString("File to write, with mode 0600. Missing directories are made, and an existing file is " +
				"replaced only by a whole, verified snapshot."),
			"triggers": optionalMap("Any values. When one changes, a new snapshot is taken."),
			"sha256":   outputString("SHA-256 of the file, as `sha256sum` prints it."),
			"taken_at": outputString("When the snapshot was taken, in RFC 3339."),
		}),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate},
		defaultTimeout: 10 * time.Minute,
		plan:           planEtcdSnapshot,
		create:         applyEtcdSnapshot,
		read:           readEtcdSnapshot,
		update:         applyEtcdSnapshot,
	}
}

func planEtcdSnapshot(_ context.Context, c *call) error {
	if c.changed("path", "triggers") {
		c.next.setUnknown("sha256", "taken_at")
	}

	var pathErr error
	if !c.next.isSet("path") {
		pathErr = problemf("path", "is empty; name the file to write")
	}

	return errors.Join(c.checkConnection(), pathErr)
}

func applyEtcdSnapshot(ctx context.Context, c *call) error {
	if c.next.known("sha256") {
		return nil
	}

	member, err := c.member()
	if err != nil {
		return err
	}

	sum, err := ask(ctx, member, c.timeout(c.operation()), func(client *node.Client, ctx context.Context) (string, error) {
		return client.SaveSnapshot(ctx, c.next.str("path"))
	})
	if err != nil {
		return err
	}

	if c.creating() {
		c.next.setStr("id", newID())
	}

	c.next.setStr("sha256", sum)
	c.next.setStr("taken_at", time.Now().UTC().Format(time.RFC3339))

	return nil
}

// readEtcdSnapshot does not plan a missing file again: a later snapshot is not the same backup, and
// during a recovery it would be one of an empty cluster.
func readEtcdSnapshot(_ context.Context, c *call) error {
	if _, err := os.Stat(c.prior.str("path")); errors.Is(err, fs.ErrNotExist) {
		c.warn(problemf("path", "the snapshot of %s is no longer at %s; to take a new one, change triggers", c.prior.str("taken_at"), c.prior.str("path")))
	}

	return nil
}
