package node_test

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
)

var goodAddresses = map[string]node.Address{
	"192.0.2.11":              {Host: "192.0.2.11"},
	"\t192.0.2.11\n":          {Host: "192.0.2.11"},
	"192.0.2.11:50001":        {Host: "192.0.2.11", Port: 50001},
	"[192.0.2.11]":            {Host: "192.0.2.11"},
	"::ffff:192.0.2.11":       {Host: "192.0.2.11"},
	"2001:DB8:0::11":          {Host: "2001:db8::11"},
	"[2001:db8::11]":          {Host: "2001:db8::11"},
	"[2001:db8::11]:50000":    {Host: "2001:db8::11", Port: 50000},
	"2001:db8::5000":          {Host: "2001:db8::5000"},
	"[fe80::1%eth0]:1":        {Host: "fe80::1%eth0", Port: 1},
	"cp1":                     {Host: "cp1"},
	"CP1.Example.com.":        {Host: "cp1.example.com."},
	"cp_1.example.com:65535":  {Host: "cp_1.example.com", Port: 65535},
	"[cp1.example.com]:50000": {Host: "cp1.example.com", Port: 50000},
}

var badAddresses = map[string]string{
	"":                         "empty",
	"https://192.0.2.11:50000": "URL",
	"unix:///run/apid.sock":    "URL",
	"192.0.2.11/24":            "drop the slash",
	"192.0.2.11:":              "port",
	"192.0.2.11:0":             "port",
	"192.0.2.11:65536":         "port",
	"192.0.2.11:+1":            "port",
	"[::1]:apid":               "port",
	"0.0.0.0":                  "names no machine",
	"[::]":                     "names no machine",
	"192.0.2.256":              "give a name",
	"192.0.2":                  "give a name",
	"192.000.002.011":          "give a name",
	"192.0.2.11,192.0.2.12":    "give a name",
	"cp 1":                     "give a name",
	"-cp1":                     "give a name",
	"cp1..example.com":         "give a name",
	":50000":                   "give a name",
	"[::1":                     "give a name",
	"2001:db8:::11":            "give a name",
	"fe80::1%eth 0":            "give a name",
}

func TestParseAddress(t *testing.T) {
	for text, want := range goodAddresses {
		got, err := node.ParseAddress(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}

	for text, want := range badAddresses {
		_, err := node.ParseAddress(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestParseAddressDoesNotRepeatALongValue(t *testing.T) {
	_, err := node.ParseAddress(strings.Repeat("secret ", 20))
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "secret")
}

func FuzzParseAddress(f *testing.F) {
	for text := range goodAddresses {
		f.Add(text)
	}

	for text := range badAddresses {
		f.Add(text)
	}

	f.Fuzz(func(t *testing.T, text string) {
		address, err := node.ParseAddress(text)
		if err != nil {
			require.Zero(t, address)

			return
		}

		again, err := node.ParseAddress(address.String())
		require.NoError(t, err)
		require.Equal(t, address, again)

		// The host goes into a URL and into gRPC metadata.
		require.Regexp(t, `^[A-Za-z0-9_.:%-]+$`, address.Host)

		host, _, err := net.SplitHostPort(net.JoinHostPort(address.Host, strconv.Itoa(address.Port)))
		require.NoError(t, err)
		require.Equal(t, address.Host, host)
	})
}

func TestNewTarget(t *testing.T) {
	for _, tc := range []struct {
		endpoint, node, wantEndpoint, wantNode string
		routed                                 bool
	}{
		{"192.0.2.1", "", "192.0.2.1", "192.0.2.1", false},
		{"", "192.0.2.2:50001", "192.0.2.2:50001", "192.0.2.2:50001", false},
		{"192.0.2.1:50001", "192.0.2.1", "192.0.2.1:50001", "192.0.2.1", false},
		{"192.0.2.1:443", "192.0.2.2:50000", "192.0.2.1:443", "192.0.2.2:50000", true},
	} {
		target, err := node.NewTarget(tc.endpoint, tc.node)
		require.NoError(t, err)
		assert.Equal(t, tc.wantEndpoint, target.Endpoint.String())
		assert.Equal(t, tc.wantNode, target.String())
		assert.Equal(t, tc.routed, target.Routed())
	}

	for want, args := range map[string][2]string{
		"set endpoint or node": {"", ""},
		"endpoint: ":           {"a b", "192.0.2.2"},
		"node: ":               {"192.0.2.1", "a b"},
		"port 50000 only":      {"192.0.2.1:50001", "192.0.2.1:50002"},
	} {
		_, err := node.NewTarget(args[0], args[1])
		assert.ErrorContains(t, err, want)
	}
}
