package provider

import (
	"context"
	"errors"
	"os"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/presigned"
	"terraform-provider-talos/talos/internal/problem"
)

// parseSnapshotURL gives the zero URL for one that is null or unknown. An empty one is what a CI job has for a secret that
// it lacks, and must not pass for no backup, or for no restore.
func parseSnapshotURL(argument string, text attr.String) (presigned.URL, error) {
	switch {
	case text.IsNull(), !text.IsKnown():
		return presigned.URL{}, nil
	case text.Value == "":
		return presigned.URL{}, problem.New(argument, "is empty; give a presigned URL, or null to do without")
	}

	url, err := presigned.Parse(text.Value)

	return url, problem.Blame(argument, err)
}

// withTemporaryFile gives use a file that its owner alone can read, and removes it.
func withTemporaryFile(use func(*os.File) error) error {
	file, err := os.CreateTemp("", "etcd-snapshot-*")
	if err != nil {
		return errors.Join(err, errors.New("set TMPDIR to a folder with room for the snapshot"))
	}

	defer os.Remove(file.Name())
	defer file.Close()

	return use(file)
}

func downloadSnapshot(ctx context.Context, url presigned.URL, file *os.File, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	if err := url.Get(ctx, file); err != nil {
		return err
	}

	return node.CheckSnapshot(url.String(), file)
}
