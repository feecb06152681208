package node_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/talostest"
)

func TestHardwareFits(t *testing.T) {
	machine := func(uuid string, macs ...string) node.Hardware { return node.Hardware{UUID: uuid, MACs: macs} }

	for name, test := range map[string]struct {
		known, seen node.Hardware
		fits        bool
	}{
		"the same":                  {machine("u", "a"), machine("u", "a"), true},
		"a card added and one gone": {machine("u", "a", "b"), machine("u", "b", "c"), true},
		"a duplicated UUID":         {machine("u", "a"), machine("u", "b"), false},
		"a reused MAC address":      {machine("u", "a"), machine("v", "a"), false},
		"no UUID, the same card":    {machine("", "a"), machine("", "a"), true},
		"no UUID, another card":     {machine("", "a"), machine("", "b"), false},
		"no permanent address":      {machine("u"), machine("u"), true},
		"one that shows nothing":    {machine("u", "a"), machine(""), false},
		"nothing known":             {machine(""), machine("u", "a"), true},
	} {
		assert.Equal(t, test.fits, test.known.Fits(test.seen), name)
	}
}

func TestMaintenanceModeShowsHardware(t *testing.T) {
	network := talostest.NewNetwork(t)

	for _, version := range []string{"v1.7.7", "v1.12.6", talostest.DefaultVersion} {
		for uuid, want := range map[string]string{"4c4c4544-0042-3510-8054-b4c04f4e3332": "4c4c4544-0042-3510-8054-b4c04f4e3332", "00000000-0000-0000-0000-000000000000": ""} {
			n := network.Add(talostest.NodeOptions{Version: version, UUID: uuid})

			target, err := node.NewTarget("", n.Address())
			require.NoError(t, err)

			client, err := node.DialInsecure(target, nil)
			require.NoError(t, err)

			hardware, err := client.Hardware(t.Context())
			client.Close()
			require.NoError(t, err)
			assert.Equal(t, node.Hardware{UUID: want, MACs: []string{n.MAC()}}, hardware, version)
		}
	}
}
