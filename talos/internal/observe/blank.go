package observe

import (
	"context"

	"terraform-provider-talos/talos/internal/node"
)

// FindBlank is the client's FindUnconfigured, for the machine's own hardware, which may wait at another address.
func (m Machine) FindBlank(ctx context.Context, c *node.Client, err error) (*node.Unconfigured, error) {
	found, err := c.FindUnconfigured(ctx, err, m.Fingerprints)
	if node.Is(err, node.Unreachable, node.EndpointMaintenance) {
		return m.orAtMaintenanceAddress(ctx, err)
	}
	return m.IfOwn(ctx, found, err)
}

// IfOwn passes on the result of a search, unless the blank machine that it found is other hardware.
func (m Machine) IfOwn(ctx context.Context, found *node.Unconfigured, err error) (*node.Unconfigured, error) {
	if found == nil {
		return nil, err
	}
	if err = found.Expect(ctx, m.Hardware); err != nil {
		return nil, err
	}
	return found, nil
}

// AtMaintenanceAddress makes other hardware a retryable error: such an address is often lent to one machine after another.
func (m Machine) AtMaintenanceAddress(ctx context.Context) (*node.Unconfigured, error) {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()

	found, err := node.FindAt(ctx, m.Maintenance)
	found, err = m.IfOwn(ctx, found, err)
	return found, node.Tolerate(err, node.OtherHardware)
}

// orAtMaintenanceAddress gives back the silence of the machine's own address, unless the other one says more.
func (m Machine) orAtMaintenanceAddress(ctx context.Context, silence error) (*node.Unconfigured, error) {
	if m.Maintenance.Host == "" {
		return nil, silence
	}
	found, err := m.AtMaintenanceAddress(ctx)
	if found == nil && !node.Is(err, node.OtherHardware) {
		return nil, silence
	}
	return found, err
}

// BootedIdentity gives the node ID of a machine that is done with its install, or a retryable error.
// It goes by the kubelet's service, since the stage can be "booting" before an install too.
func BootedIdentity(ctx context.Context, c *node.Client) (string, error) {
	if _, err := StatusIfUp(ctx, c); err != nil {
		return "", err
	}

	if kubelet, err := c.Service(ctx, "kubelet"); err != nil {
		return "", err
	} else if kubelet.State == "" {
		return "", node.Pending(c.Target(), "installing, or early in its boot")
	}

	if err := c.CheckUnattendedInstall(ctx); err != nil {
		return "", err
	}

	id, err := c.Identity(ctx)

	return id, node.Tolerate(err, node.NotFound)
}
