package provider_test

import (
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func certificateIn(t *testing.T, crtPEM string) *x509.Certificate {
	t.Helper()

	block, _ := pem.Decode([]byte(crtPEM))
	require.NotNil(t, block)

	certificate, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)

	return certificate
}

func TestAdminCertificateIsRenewed(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{})
		secrets := givenSecrets(s, freshSecrets(t))
		configure := func(body string) {
			s.Config(genConfigHCL(offlineEndpoint, secrets, body, nodeBlock(n, "controlplane", "insecure = true")))
		}
		expiry := func() time.Time { return certificateIn(t, s.Attr(genConfig, "machine_crt")).NotAfter }

		configure(`crt_ttl = "1h"`)
		s.ShiftClock(-2 * time.Hour)
		s.Apply()

		kept, expired := attrsOf(s, genConfig, "secrets", "control_plane_config", "node_configs", "machine_ca"), expiry()
		s.ShiftClock(-30 * time.Minute)
		assert.NotContains(t, s.Apply(), "Warning")
		assert.True(t, expiry().After(expired))

		configure("crt_ttl = \"1h\"\nrenew_before = \"40m\"")
		s.Apply()

		inWindow := expiry()
		assert.WithinDuration(t, time.Now().Add(30*time.Minute), inWindow, 10*time.Minute)
		s.ShiftClock(0)
		s.Apply()
		assert.True(t, expiry().After(inWindow))

		configure(`crt_ttl = "1h"`)
		s.Apply()

		settled := s.Attr(genConfig, "talos_config")
		s.Apply()
		assert.Equal(t, settled, s.Attr(genConfig, "talos_config"))
		assert.Contains(t, acctest.Talosctl(t, settled, n.Address(), "version"), talostest.DefaultVersion)
		assert.Equal(t, kept, attrsOf(s, genConfig, "secrets", "control_plane_config", "node_configs", "machine_ca"))
		assert.Equal(t, 1, n.Calls("ApplyConfiguration"))
	})
}

func TestKubeconfigIsRenewed(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{})
		secrets := givenSecrets(s, freshSecrets(t))
		configure := func(ttl string, body ...string) {
			s.Config(genConfigHCL(offlineEndpoint, secrets, "crt_ttl = "+acctest.Quote(ttl),
				`config_patch_control_plane = ["cluster: {adminKubeconfig: {certLifetime: 1h}}"]`) + `
				resource "talos_apply_config" "this" {
				  node         = "` + n.Address() + `"
				  insecure     = true
				  config       = talos_gen_config.this.control_plane_config
				  talos_config = talos_gen_config.this.talos_config
				}
				` + bootstrapHCL(n.Address(), append(body, "talos_config = talos_apply_config.this.talos_config")...))
		}
		renewedAfter := func(shift time.Duration) bool {
			before := s.Attr(bootstrap, "client_certificate")
			s.ShiftClock(shift)
			s.Apply()
			s.ShiftClock(0)

			return before != s.Attr(bootstrap, "client_certificate")
		}

		configure("100h")
		s.Apply()
		assert.False(t, renewedAfter(25*time.Minute))
		assert.True(t, renewedAfter(2*time.Hour), "it has expired")

		configure("100h", `renew_before = "40m"`)
		s.Apply()
		assert.True(t, renewedAfter(25*time.Minute))

		// A new admin certificate reaches the resources that use it, and no node.
		kubeconfig, admin := s.Attr(bootstrap, "raw"), s.Attr(bootstrap, "talos_config")
		calls := n.Calls("")
		configure("200h", `renew_before = "40m"`)
		s.Apply("-refresh=false")
		assert.NotEqual(t, admin, s.Attr(bootstrap, "talos_config"))
		assert.Equal(t, kubeconfig, s.Attr(bootstrap, "raw"))
		assert.Equal(t, calls, n.Calls(""))
		s.PlanEmpty()
	})
}
