package rollout

import (
	"context"

	"terraform-provider-talos/talos/internal/node"
)

// findUnconfigured is the client's FindUnconfigured, for the member's own machine, which may wait at another address.
func (m Member) findUnconfigured(ctx context.Context, c *node.Client, err error) (*node.Unconfigured, error) {
	found, err := c.FindUnconfigured(ctx, err, m.Fingerprints)
	if node.Is(err, node.Unreachable, node.EndpointMaintenance) {
		return m.orAtMaintenanceAddress(ctx, err)
	}

	return m.ifOwn(ctx, found, err)
}

// ifOwn passes on the result of a search, unless the blank machine that it found is other hardware than the member's.
func (m Member) ifOwn(ctx context.Context, found *node.Unconfigured, err error) (*node.Unconfigured, error) {
	if found == nil {
		return nil, err
	}

	if err = found.Expect(ctx, m.Hardware); err != nil {
		return nil, err
	}

	return found, nil
}

// atMaintenanceAddress waits out other hardware: such an address is often lent to one machine after another.
func (m Member) atMaintenanceAddress(ctx context.Context) (*node.Unconfigured, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	found, err := node.FindAt(ctx, m.Maintenance)
	found, err = m.ifOwn(ctx, found, err)

	return found, node.Tolerate(err, node.OtherHardware)
}

// orAtMaintenanceAddress gives back the silence of the member's own address, unless it has another that says more.
func (m Member) orAtMaintenanceAddress(ctx context.Context, silence error) (*node.Unconfigured, error) {
	if (m.Maintenance == node.Address{}) {
		return nil, silence
	}

	found, err := m.atMaintenanceAddress(ctx)
	if found == nil && !node.Is(err, node.OtherHardware) {
		return nil, silence
	}

	return found, err
}

// learnHardware takes a client of the job's own machine.
func (j *job) learnHardware(ctx context.Context, c *node.Client) error {
	if j.sawHardware {
		return nil
	}

	seen, err := c.Hardware(ctx)
	if err == nil {
		j.Hardware, j.sawHardware = seen, true
	}

	return err
}
