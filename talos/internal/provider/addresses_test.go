package provider_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// onDHCP is a fleet whose nodes take the address that their config gives.
func onDHCP(t *testing.T, s *acctest.Stack, form layout, roles ...string) *fleet {
	t.Helper()

	f := newFleet(t, s, form, 0, 0)
	f.timeout = "40s"

	for _, role := range roles {
		f.machines = append(f.machines, f.blank(role, form == asNodeBlocks, talostest.NodeOptions{FollowsConfig: true}))
	}

	return f
}

func (f *fleet) makeStatic(m *machine) {
	m.address = f.ReserveAddress()
	m.patch = fmt.Sprintf(`{ machine = { network = { interfaces = [{ interface = "eth0", addresses = ["%s/8"] }] } } }`, m.address)
}

func TestAMachineGoesFromDHCPToAStaticAddressAndBack(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := onDHCP(t, s, form, controlPlaneRole, workerRole)
		f.founder = func(m machine) string { return m.address }
		f.edit(func(m *machine) {
			m.maintenanceAddress = m.address
			f.makeStatic(m)
		})

		worker := &f.machines[1]
		own := worker.maintenanceAddress
		worker.maintenanceAddress = f.machines[0].maintenanceAddress
		assert.Contains(t, f.fails("plan"), "maintenance_address")

		worker.maintenanceAddress = own
		f.write()
		assert.NotContains(t, f.Apply(), "Warning")
		f.PlanEmpty()

		worker.Wipe()
		assert.Contains(t, f.plan(), "is in maintenance mode")
		f.Apply()

		for _, m := range f.machines {
			assert.Equal(t, m.address, m.Address())
		}

		f.Destroy()

		for _, m := range f.machines {
			assert.True(t, m.InMaintenance())
			assert.Equal(t, m.maintenanceAddress, m.Address())
		}
	})
}

func TestRunningMachinesMoveWithTheirAddressesInOneApply(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := onDHCP(t, s, form, controlPlaneRole, workerRole, workerRole)
		f.founder = func(m machine) string { return m.address }
		f.up()

		for _, mode := range []string{"auto", "try", "reboot"} {
			before := slices.Clone(f.machines)

			f.mode = mode
			f.edit(f.makeStatic)

			plan := f.plan()
			f.Apply()
			f.PlanEmpty()

			for i, m := range f.machines {
				assert.Contains(t, plan, "node "+before[i].address+": will move to "+m.address)
				assert.Equal(t, m.address, m.Address())
			}
		}

		assert.Zero(t, f.calls("Reset"))

		f.mode = "staged"
		f.makeStatic(&f.machines[1])
		assert.Contains(t, f.fails("plan"), `mode "staged"`)
	})
}

func TestAMoveThatFailedIsRetried(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := onDHCP(t, s, form, controlPlaneRole, workerRole)
		f.mode = "try"
		f.edit(func(m *machine) { m.reset = false })
		f.up().hurry()

		worker := &f.machines[1]
		old, first := worker.Address(), worker.Config()

		worker.UnreachableWhen(func(config string) bool { return config != first })
		f.makeStatic(worker)
		assert.Contains(t, f.fails("apply"), "failed the trial")
		assert.Equal(t, old, worker.Address())

		worker.Heal()
		require.NoError(t, f.Settle())
		f.timeout = "1m"
		f.up().PlanEmpty()
		assert.Equal(t, worker.address, worker.Address())
	})
}
