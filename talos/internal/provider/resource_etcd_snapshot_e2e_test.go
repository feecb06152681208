//go:build e2e

package provider_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestE2EASnapshotReplacesOnlyOneOfTheSameEtcd(t *testing.T) {
	r := newRollingStack(t, acctest.New(t, testcli.Names()[0]), asNodeBlocks, 1, 0, talostest.RealKubernetes())
	path, round := filepath.Join(r.Dir, "backups", "etcd.snapshot"), 0

	filesAfterABackup := func() int {
		round++
		r.kubectl("create", "configmap", fmt.Sprint("round-", round))
		r.Write("backup.tf", resourceOn("talos_etcd_snapshot", r.controlPlanes[0], pathArgument(path),
			triggersArgument(fmt.Sprint(round)), "talos_config = talos_gen_config.this.talos_config"))
		r.Apply()

		return len(snapshotsIn(t, r.Stack, "backups"))
	}

	bootstrapAgain := func(arguments string) {
		r.controlPlanes[0].Wipe()
		require.NoError(t, r.Settle())

		r.bootstrap = arguments + "\nwait_for = \"api\""
		r.write()
		r.Apply("-replace=" + bootstrap)
		require.NoError(t, r.Settle())
	}

	assert.Equal(t, 1, filesAfterABackup())
	assert.Equal(t, 1, filesAfterABackup())

	bootstrapAgain("recover_from = " + acctest.Quote(path))
	assert.Equal(t, 2, filesAfterABackup(), "restored")
	assert.Equal(t, 2, filesAfterABackup())

	bootstrapAgain("")
	assert.Equal(t, 3, filesAfterABackup(), "rebuilt")
}
