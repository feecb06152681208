package provider_test

import (
	"slices"

	"github.com/stretchr/testify/require"
)

// die powers a machine off for good and lists it. It leaves the HCL, and most often another takes its place.
func (o *operator) die(i int) bool {
	m := o.machines[i]
	if m.role == controlPlaneRole && len(o.EtcdVoters()) != 3 {
		return false
	}

	switch {
	case o.counted:
		o.machines[i] = o.sibling(m) // A removal would shift the others.
	case o.random.IntN(3) != 0 || !o.remove(i):
		o.swap(i)
	}

	o.dead = append(o.dead, m)
	o.kill(o.dead...)

	// A death cannot be taken back.
	o.wayOut = func() {
		o.edit(func(m *machine) { m.fromVM = false })
		o.converge()
	}

	return true
}

// mayHarm keeps faults from a dead machine, and from the control planes that must hold quorum without it.
func (o *operator) mayHarm(m machine, before fleetHCL) bool {
	return !slices.ContainsFunc(before.machines, o.isDead) || !o.isDead(m) && m.role == workerRole
}

func (o *operator) isDead(m machine) bool {
	return slices.ContainsFunc(o.dead, func(dead machine) bool { return dead.Node == m.Node })
}

// judgeDead runs after a green apply.
func (o *operator) judgeDead() {
	o.t.Helper()

	for _, m := range o.dead {
		require.NotContains(o.t, nodeObjects(o.t, o.Network), m.Address(), "a dead machine's Node stayed")
		require.Equal(o.t, addressesOf(o.withRole(controlPlaneRole)...), o.EtcdVoters(), "a control plane has not joined")
	}
}

func (o *operator) deadWorkers() int {
	return len(slices.DeleteFunc(slices.Clone(o.dead), func(m machine) bool { return m.role != workerRole }))
}
