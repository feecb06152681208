package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
)

func TestAResetWipesTheUserDisksThatThePlanNames(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 2).up()
		first, second := f.machines[1], f.machines[2]

		f.machines = f.machines[:2]
		f.up()
		assert.True(t, second.InMaintenance())
		assert.Empty(t, second.WipedDisks())

		for disk, want := range map[string]string{
			"sdb": "user_disks_to_wipe[0]: is not the path of a disk", "/dev/sda": "has no user disk /dev/sda", "/dev/sdz": "has no user disk /dev/sdz",
		} {
			f.each = `user_disks_to_wipe = ["` + disk + `"]`
			assert.Contains(t, f.fails("plan"), want)
		}

		f.each = `user_disks_to_wipe = ["/dev/sdb"]`
		f.up()

		f.machines = f.machines[:1]
		assert.Contains(t, f.plan(), "node "+first.Address()+": will be reset, which wipes it (state, and all data on /dev/sdb)")
		f.Apply()
		assert.Equal(t, []string{"/dev/sdb"}, first.WipedDisks())
		assert.True(t, first.Installed())
		assert.Empty(t, f.machines[0].WipedDisks())
	})
}
