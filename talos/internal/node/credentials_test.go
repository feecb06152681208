package node_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
)

func TestNewCredentialsNamesTheBadPart(t *testing.T) {
	f := newFixture(t)
	good, other := f.issue("os:admin", time.Now()), f.issue("os:admin", time.Now())
	damaged := "-----BEGIN CERTIFICATE-----\nc2VjcmV0\n-----END CERTIFICATE-----\n"

	for _, tc := range []struct{ ca, crt, key, part, want string }{
		{"", good.Crt, good.Key, "ca", "not a PEM certificate"},
		{base64.StdEncoding.EncodeToString([]byte(good.CA)), good.Crt, good.Key, "ca", "base64decode()"},
		{good.CA, good.Key, good.Key, "crt", "not a PEM certificate"},
		{good.CA, damaged, good.Key, "crt", "damaged"},
		{good.CA, good.Crt, "secret", "key", "not a PEM private key"},
		{good.CA, good.Crt, good.Crt, "key", "not a PEM private key"},
		{good.CA, good.Crt, other.Key, "key", "does not match"},
	} {
		_, err := node.NewCredentials(tc.ca, tc.crt, tc.key)

		var bad *node.PEMError

		require.ErrorAs(t, err, &bad)
		assert.Equal(t, tc.part, bad.Part)
		assert.Contains(t, bad.Error(), tc.want)
		assert.NotContains(t, bad.Error(), "secret")
	}
}

func TestCredentialsIdentifyTheirCluster(t *testing.T) {
	f, other := newFixture(t), newFixture(t)

	reader := f.issue("os:reader", time.Now())
	reader.CA = other.issue("os:admin", time.Now()).CA + reader.CA

	assert.Equal(t, f.admin.Cluster(), f.credentials(reader).Cluster())
	assert.NotEqual(t, f.admin.Cluster(), other.admin.Cluster())
	assert.Equal(t, "(credentials)", fmt.Sprintf("%+v", f.admin))
}

func TestCheckFingerprint(t *testing.T) {
	require.NoError(t, node.CheckFingerprint(base64.StdEncoding.EncodeToString(make([]byte, 32))+"\n"))

	for _, text := range []string{"", "c2hvcnQ=", strings.Repeat("ab", 32), "not base64"} {
		assert.ErrorContains(t, node.CheckFingerprint(text), "console", text)
	}
}
