package talostest_test

import (
	"testing"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) hardware(c *client.Client) (uuid, mac string) {
	f.t.Helper()

	system, err := safe.StateGetByID[*hardware.SystemInformation](f.ctx, c.COSI, hardware.SystemInformationID)
	require.NoError(f.t, err)

	link, err := safe.StateGetByID[*network.LinkStatus](f.ctx, c.COSI, "eth0")
	require.NoError(f.t, err)
	require.True(f.t, link.TypedSpec().Physical())

	return system.TypedSpec().UUID, link.TypedSpec().PermanentAddr.String()
}

func TestHardwareOutlastsAWipeButNotAReplacement(t *testing.T) {
	t.Parallel()

	const zero = "00000000-0000-0000-0000-000000000000"

	f := newFixture(t)
	first := f.boot(f.controlPlane, "")
	uuid, mac := f.hardware(f.admin(first))

	first.Wipe()

	wipedUUID, wipedMAC := f.hardware(f.insecure(first))
	assert.Equal(t, []string{uuid, mac}, []string{wipedUUID, wipedMAC})

	second := first.Replace(talostest.NodeOptions{})
	first.PowerOn()
	assert.False(t, first.Up())

	otherUUID, otherMAC := f.hardware(f.insecure(first))
	assert.NotEqual(t, uuid, otherUUID)
	assert.NotEqual(t, mac, otherMAC)

	second.Replace(talostest.NodeOptions{UUID: zero, MAC: mac})

	chosenUUID, chosenMAC := f.hardware(f.insecure(first))
	assert.Equal(t, []string{zero, mac}, []string{chosenUUID, chosenMAC})
}
