//go:build talos

package lifecycle

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/blang/semver/v4"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
)

// The settings that testdata/main.tf patches. The first changes live, and the second at a boot.
const (
	sysctlName = "vm.swappiness"
	envName    = "LIFECYCLE"
)

const (
	reboots  = true
	noReboot = false
)

func TestMain(m *testing.M) { acctest.Main(m) }

func TestLifecycle(t *testing.T) {
	type step struct {
		name string
		run  func(*cluster)
	}

	steps := []step{
		{"install, bootstrap and wait for health", (*cluster).create},
		{"change a setting live", (*cluster).changeLive},
		{"change a setting that needs a reboot", (*cluster).changeWithReboot},
		{"stage a change, then reboot", (*cluster).stageAndReboot},
		{"undo a change made by hand", (*cluster).undoDrift},
		{"take a snapshot of etcd", (*cluster).snapshot},
	}

	if os.Getenv("ROTATE_CA") != "false" {
		steps = append(steps, step{"rotate the CAs", (*cluster).rotateCAs})
	}

	if text := os.Getenv("UPGRADE_TO"); text != "" {
		version, err := semver.ParseTolerant(text)
		require.NoError(t, err, "UPGRADE_TO takes a Talos version, such as v1.13.9")

		steps = append(steps, step{"upgrade to " + text, func(c *cluster) { c.upgrade(version) }})
	}

	steps = append(steps, step{"replace a dead node", (*cluster).replaceDead})
	steps = append(steps, step{"scale down", (*cluster).scaleDown}, step{"destroy", (*cluster).destroy})
	c := newCluster(t)

	// Each step builds on the last, so they are not subtests.
	for _, step := range steps {
		t.Log("==>", step.name)
		step.run(c)

		if t.Failed() {
			return
		}
	}
}

func (c *cluster) create() {
	c.apply()
	c.requireRunning("10", "first")
	c.requireVersion(func(m machine) string { return m.version.String() })
	c.requireVoters()
	require.Equal(c.t, c.vars.Endpoint, c.Attr("talos_bootstrap.this", "host"))
}

func (c *cluster) changeLive() {
	c.vars.Sysctl = "20"
	c.applyAndExpect(noReboot)
	c.requireRunning("20", "first")
}

func (c *cluster) changeWithReboot() {
	// From 1.14 a node never says that a change needs a reboot.
	if c.machines[0].version.Minor >= 14 {
		c.vars.Mode = "reboot"
	}

	c.vars.Env = "second"
	c.applyAndExpect(reboots)
	c.requireRunning("20", "second")
}

func (c *cluster) stageAndReboot() {
	c.vars.Mode, c.vars.Env = "staged", "third"
	c.applyAndExpect(noReboot)
	c.requireRunning("20", "second")

	c.vars.Reboot = true
	c.applyAndExpect(reboots)
	c.requireRunning("20", "third")

	c.vars.Mode, c.vars.Reboot = "auto", false
	c.applyAndExpect(noReboot)
}

func (c *cluster) undoDrift() {
	m := c.machines[len(c.machines)-1]

	edited, err := c.activeConfig(m).PatchV1Alpha1(func(config *v1alpha1.Config) error {
		config.MachineConfig.MachineSysctls[sysctlName] = "30"

		return nil
	})
	require.NoError(c.t, err)

	text, err := edited.Bytes()
	require.NoError(c.t, err)

	ask(c, m, func(ctx context.Context, talos *client.Client) (*machineapi.ApplyConfigurationResponse, error) {
		return talos.ApplyConfiguration(ctx, &machineapi.ApplyConfigurationRequest{Data: text, Mode: machineapi.ApplyConfigurationRequest_NO_REBOOT})
	})

	const changesPending = 2

	var exit *exec.ExitError

	output, err := c.Start("plan", "-detailed-exitcode").Wait()
	require.ErrorAs(c.t, err, &exit, "the plan shows no drift")
	require.Equal(c.t, changesPending, exit.ExitCode(), output)

	c.applyAndExpect(noReboot)
	c.requireRunning("20", "third")
}

func (c *cluster) snapshot() {
	c.vars.Snapshot = filepath.Join(c.Dir, "etcd.snapshot")
	c.applyAndExpect(noReboot)

	file := []byte(c.Read("etcd.snapshot"))
	require.Greater(c.t, len(file), sha256.Size)
	require.Equal(c.t, fmt.Sprintf("%x", sha256.Sum256(file)), c.Attr("talos_etcd_snapshot.this[0]", "sha256"))

	database, trailer := file[:len(file)-sha256.Size], file[len(file)-sha256.Size:]
	require.Equal(c.t, [sha256.Size]byte(trailer), sha256.Sum256(database), "etcd's own checksum")
}

func (c *cluster) upgrade(version semver.Version) {
	for i, m := range c.machines {
		require.False(c.t, m.version.EQ(version), "%s runs UPGRADE_TO already", m.address)

		c.vars.Nodes[i].UpgradeTo = m.installer(version)
	}

	c.applyAndExpect(reboots)
	c.requireVersion(func(machine) string { return version.String() })
	c.requireRunning("20", "third")
}

// scaleDown removes the last worker, and the last of three control planes.
func (c *cluster) scaleDown() {
	var removed []machine

	for i := len(c.machines) - 1; i > 0; i-- {
		if i == 2 || len(removed) == 0 {
			removed = append(removed, c.machines[i])
			c.machines, c.vars.Nodes = slices.Delete(c.machines, i, i+1), slices.Delete(c.vars.Nodes, i, i+1)
		}
	}

	// The full health check fails on a Node that stays.
	c.applyAndExpect(noReboot)
	c.requireMaintenance(removed)
}

func (c *cluster) destroy() {
	c.Destroy()
	c.requireMaintenance(c.machines)
}

func (c *cluster) requireMaintenance(machines []machine) {
	for _, m := range machines {
		require.Equal(c.t, m.platform, c.awaitMaintenance(m.address).platform, m.address)
	}
}
