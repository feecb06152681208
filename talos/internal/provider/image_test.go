package provider_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const (
	oldTalos = "v1.12.6"
	newTalos = "v1.13.9"
)

func stockImage(version string) string {
	return imageArgument(stockInstaller+":"+version) + "\n"
}

func newOldFleet(t *testing.T, s *acctest.Stack, form layout, controlPlanes, workers int) *fleet {
	t.Helper()

	options := talostest.NodeOptions{Version: oldTalos, BootsInstaller: true}
	f := newFleet(t, s, form, 0, 0).with(form, controlPlaneRole, controlPlanes, options).with(form, workerRole, workers, options)
	f.kubernetes, f.each = "1.35.2", stockImage(oldTalos)

	return f.up()
}

// assertRun checks that every node runs the version, after that many reboots, and that nothing is left to do.
func (f *fleet) assertRun(version string, reboots int) {
	f.t.Helper()

	for _, m := range f.machines {
		assert.Equal(f.t, version, m.Version(), m.Address())
		assert.Equal(f.t, reboots, m.Reboots(), m.Address())
	}

	assert.LessOrEqual(f.t, f.MaxControlPlanesDown(), 1)
	assert.LessOrEqual(f.t, f.MaxWorkersDown(), 1)
	f.PlanEmpty()
}

func TestAnImageAndAConfigShareOneReboot(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newOldFleet(t, s, form, 3, 2)
		f.each, f.patches = stockImage(newTalos), []string{envPatch("shared")}

		plan := f.plan("-out=saved")
		for _, m := range f.machines {
			assert.True(t, warnsOf(plan, m, "will reboot"), plan)
		}
		assert.Equal(t, strings.Count(plan, "Warning:"), strings.Count(plan, "will reboot"))
		assert.NotContains(t, plan, "will reboot to take this change")

		f.Run("apply", "saved")
		assert.Equal(t, 5, f.running("shared"))
		f.assertRun(newTalos, 1)
	})
}

func TestANewTalosANewKubernetesAndANewNodeInOneApply(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newOldFleet(t, s, form, 3, 2)

		f.kubernetes = "1.36.3"
		assert.Contains(t, f.fails("plan"), "too new to be used with Talos 1.12.6")

		f.each = stockImage(newTalos)
		f.with(form, workerRole, 1, talostest.NodeOptions{BootsInstaller: true}).write()
		f.Apply()

		assert.Equal(t, 6, f.running("kubelet:v1.36.3"))
		assert.False(t, f.WorkerKubeletGotAhead())
		f.assertRun(newTalos, 1)

		proxy, err := f.Kubernetes().KubeProxyImage()
		require.NoError(t, err)
		assert.Contains(t, proxy, "v1.36.3")
	})
}

func TestABlankMachineEndsOnItsImage(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		fromISO, fromDiskImage := talostest.NodeOptions{Version: oldTalos, BootsInstaller: true}, talostest.NodeOptions{Version: oldTalos, Installed: true}
		f := newFleet(t, s, form, 0, 0).with(form, controlPlaneRole, 3, fromDiskImage).with(form, workerRole, 1, fromISO).with(form, workerRole, 1, fromDiskImage)

		// The gate's kind will never exist.
		f.provider, f.each = strings.Replace(storageGate, `node_selector = "role=storage"`, "", 1), stockImage(newTalos)
		f.write()
		f.Apply()
		require.NoError(t, f.Settle())

		assert.Zero(t, f.machines[3].Calls("Upgrade"))
		assert.Len(t, f.EtcdVoters(), 3)
		f.assertRun(newTalos, 1)
	})
}

func TestMovingAStackToImageRebootsNothing(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 1)
		f.config = `install_image = "ghcr.io/siderolabs/installer:v1.13.0"`
		f.more = forEachNode("talos_upgrade", f.started, stockImage(newTalos), "talos_config = talos_gen_config.this.talos_config", "depends_on = [talos_bootstrap.this, talos_apply_config.worker]")
		f.up()

		f.each = stockImage("v1.13.10")
		assert.Contains(t, f.fails("plan"), "two resources give this machine different images")

		f.each = `image = "mirror.example/siderolabs/installer:` + newTalos + `"`
		assert.NotContains(t, f.plan(), "reboot,")

		for _, mode := range []string{"reboot", "staged"} {
			f.each, f.more, f.mode = fmt.Sprintf("image = \"%s.example/siderolabs/installer:%s\"", mode, newTalos), "", mode
			assert.NotRegexp(t, "(will|may) reboot", f.plan())
			f.Apply()
			assert.Equal(t, 2, f.running(mode+".example"))
			f.assertRun(newTalos, 0)
		}
	})
}

func TestANodeThatLeftItsImageIsBroughtBack(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 1)
		f.each = stockImage(newTalos) + `reboot_mode = "powercycle"`
		f.up()

		worker := f.machines[1]
		require.NoError(t, worker.Upgrade("ghcr.io/siderolabs/installer:"+oldTalos))
		require.NoError(t, f.Kubernetes().AddPod(worker.Node, "app"))
		assert.Contains(t, f.plan(), "node "+worker.Address()+": will reboot, to go from "+oldTalos)

		f.Apply()
		assert.Equal(t, []int{0, 1}, rebootsOf(f.started...))
		assert.Equal(t, newTalos, worker.Version())
		assert.Equal(t, 1, worker.Calls("powercycle"))
		assertPods(t, f, worker)
		f.PlanEmpty()

		require.NoError(t, f.Kubernetes().AddPod(worker.Node, "app"))
		f.each = stockImage("v1.13.10") + "drain = false"
		f.write()
		f.Apply()
		assert.Equal(t, "v1.13.10", worker.Version())
		assert.Equal(t, 1, worker.Calls("powercycle"))
		assertPods(t, f, worker, "app")
	})
}

func assertPods(t *testing.T, f *fleet, m machine, want ...string) {
	t.Helper()

	pods, err := f.Kubernetes().Pods(m.Node)
	require.NoError(t, err)
	assert.ElementsMatch(t, want, pods)
}

func TestABadImageStopsAtOneNodeAndCanBeTakenBack(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newOldFleet(t, s, form, 3, 1)

		f.each = stockImage("v1.15.0")
		assert.Contains(t, f.fails("plan"), "does not support an upgrade from "+oldTalos)
		f.each = `image = "ghcr.io/siderolabs/installer"`
		assert.Contains(t, f.fails("plan"), "image: has neither a tag nor a digest")

		f.edit(func(m *machine) { m.Inject(talostest.RollsBack) })
		f.each = stockImage(newTalos)
		assert.Contains(t, f.fails("apply"), "rolled back")
		assert.Equal(t, 1, sum(rebootsOf(f.started...)))
		assert.Contains(t, f.plan(), "will reboot")

		f.each = stockImage(oldTalos)
		f.write()
		f.Apply()
		assert.Equal(t, 1, sum(rebootsOf(f.started...)))
		assert.False(t, slices.ContainsFunc(f.started, func(n *talostest.Node) bool { return strings.Contains(n.Config(), newTalos) }))
		f.PlanEmpty()
	})
}
