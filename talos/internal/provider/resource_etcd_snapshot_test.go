package provider_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const etcdSnapshot = "talos_etcd_snapshot.this"

func pathArgument(path string) string { return "path = " + acctest.Quote(path) }

func TestEtcdSnapshotIsWholePrivateAndKept(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		n, path := cluster.controlPlanes[0], filepath.Join(s.Dir, "backups", "etcd.snapshot")
		configure := func(round string) {
			s.Config(resourceOn("talos_etcd_snapshot", n, pathArgument(path), triggersArgument(round), "talos_config = talos_config_new.this.talos_config") +
				configNewHCL(givenSecrets(s, cluster.secrets), `roles = ["os:etcd:backup"]`))
		}

		configure("1")
		s.Apply()
		s.PlanEmpty()

		first := s.Read("backups/etcd.snapshot")
		assert.Equal(t, digestOf(first), s.Attr(etcdSnapshot, "sha256"))

		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())

		configure("2")

		for _, fault := range []talostest.Fault{talostest.CorruptSnapshot, talostest.TruncatedSnapshot} {
			n.Inject(fault)
			assert.Contains(t, s.Fails("apply"), "node "+n.Address()+": sent a damaged snapshot")
			n.Heal()

			files, err := os.ReadDir(filepath.Dir(path))
			require.NoError(t, err)
			assert.Len(t, files, 1, "no part is left behind")
			assert.Equal(t, first, s.Read("backups/etcd.snapshot"))
		}

		s.Apply()
		assert.Equal(t, 4, n.Calls("EtcdSnapshot"), "a failed snapshot is still pending")

		require.NoError(t, os.Rename(path, path+".moved"))
		assert.Contains(t, acctest.OneLine(s.PlanEmpty()), "is no longer at")
		require.NoError(t, os.Rename(path+".moved", path))

		s.Destroy()
		assert.FileExists(t, path)
	})
}

// snapshotsIn gives the digest of each file in a folder of the stack.
func snapshotsIn(t *testing.T, s *acctest.Stack, folder string) []string {
	t.Helper()

	files, err := os.ReadDir(filepath.Join(s.Dir, folder))
	require.NoError(t, err)

	var digests []string
	for _, file := range files {
		digests = append(digests, digestOf(s.Read(filepath.Join(folder, file.Name()))))
	}

	return digests
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func TestAccidentARebuiltClusterKeepsTheOldBackup(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 1, 0)
		f.more = resourceOn("talos_etcd_snapshot", f.machines[0].Node, pathArgument("backups/etcd.snapshot"),
			"talos_config = talos_gen_config.this.talos_config", "depends_on = [talos_bootstrap.this]")
		f.up()

		backup := digestOf(s.Read("backups/etcd.snapshot"))

		f.Destroy()
		require.NoError(t, f.Settle())

		kept := "backups/etcd." + backup[:12] + ".snapshot"
		assert.Contains(t, acctest.OneLine(f.Apply()), "is kept as "+kept)
		assert.Equal(t, backup, digestOf(s.Read(kept)))
		assert.Equal(t, s.Attr(etcdSnapshot, "sha256"), digestOf(s.Read("backups/etcd.snapshot")))
	})
}

func TestEtcdSnapshotReplacesOnlyItsOwnFileOfTheSameCluster(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		n, round := cluster.controlPlanes[0], 0

		// take gives the new file, and checks which others are then beside it.
		take := func(step, name, more string, others []string, args ...string) string {
			round++
			s.Config(cluster.provider() + more + resourceOn("talos_etcd_snapshot", n,
				pathArgument(filepath.Join(s.Dir, "backups", name)), triggersArgument(fmt.Sprint(round)), "depends_on = [talos_bootstrap.this]"))
			s.Apply(args...)

			taken := digestOf(s.Read("backups/" + name))
			require.ElementsMatch(t, append(others, taken), snapshotsIn(t, s, "backups"), step)

			return taken
		}

		bootstrapped := bootstrapHCL(n.Address())
		take("the first", "a", bootstrapped, nil)
		stale := s.Read("backups/a")
		take("a live cluster", "a", bootstrapped, nil)

		s.Write("backups/a", stale)
		kept := []string{take("a computer that missed a run", "a", bootstrapped, nil)}
		kept = append(kept, take("another path", "b", bootstrapped, kept))
		kept = append(kept, take("the first path again", "a", bootstrapped, kept))
		kept = append(kept, take("a replacement", "a", bootstrapped, kept, "-replace="+etcdSnapshot))

		cluster.wipeControlPlanes(t)
		restored := bootstrapHCL(n.Address(), "recover_from = "+acctest.Quote(filepath.Join(s.Dir, "backups", "a")))
		kept = append(kept, take("a restore from that path", "a", restored, kept, "-replace="+bootstrap))

		cluster.wipeControlPlanes(t)
		take("an empty cluster", "a", bootstrapped, kept, "-replace="+bootstrap)
	})
}

func TestEtcdSnapshotSaysWhyItCannotBeTaken(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 1)
		path := filepath.Join(s.Dir, "etcd.snapshot")

		other := newExistingCluster(t, offlineEndpoint)
		unbootstrapped := talostest.NewNetwork(t).Add(talostest.NodeOptions{Config: other.controlPlane})

		s.Config(cluster.provider()+`
resource "talos_etcd_snapshot" "worker" {
  node = %[1]q
  path = %[4]q
}
resource "talos_etcd_snapshot" "directory" {
  node = %[2]q
  path = %[5]q
}
resource "talos_etcd_snapshot" "early" {
  node         = %[3]q
  path         = %[4]q
  talos_config = %[6]q
}`, cluster.workers[0].Address(), cluster.controlPlanes[0].Address(), unbootstrapped.Address(), path, s.Dir, other.talosconfig)

		output := s.Fails("apply")
		assert.Contains(t, output, "node "+cluster.workers[0].Address()+": is a worker")
		assert.Contains(t, output, "it is not a regular file")
		assert.Contains(t, output, "add depends_on for talos_bootstrap")
		assert.NoFileExists(t, path)
		assert.False(t, s.Has("talos_etcd_snapshot.worker"))
	})
}

func TestRecoverFromRestoresAndRefusesADamagedFile(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		n, path := cluster.controlPlanes[0], filepath.Join(s.Dir, "etcd.snapshot")

		s.Config(cluster.provider() + resourceOn("talos_etcd_snapshot", n, pathArgument(path)))
		s.Apply()

		cluster.wipeControlPlanes(t)

		damaged := []byte(s.Read("etcd.snapshot"))
		damaged[len(damaged)/2] ^= 1

		s.Config(cluster.provider() + bootstrapHCL(n.Address(), "recover_from = "+acctest.Quote(s.Write("damaged.snapshot", string(damaged)))))
		assert.Contains(t, s.Fails("apply"), "its checksum does not match")
		assert.Zero(t, n.Calls("EtcdRecover")+n.Calls("Bootstrap"))

		s.Config(cluster.provider() + bootstrapHCL(n.Address(), "recover_from = "+acctest.Quote(path)))
		s.Apply()
		s.PlanEmpty()
		assert.Equal(t, 1, n.Calls("EtcdRecover"))
		assert.Equal(t, []string{n.Address()}, cluster.network.EtcdMembers())
	})
}

// wipeControlPlanes leaves them with their config and no etcd data.
func (c *runningCluster) wipeControlPlanes(t *testing.T) {
	t.Helper()

	for _, n := range c.controlPlanes {
		n.Wipe()
	}

	for _, n := range c.controlPlanes {
		require.NoError(t, n.SetConfig(c.controlPlane))
	}

	require.NoError(t, c.network.Settle())
	c.network.ResetCounters()
}
