package provider_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
)

const configNew = "talos_config_new.this"

func configNewHCL(body ...string) string {
	return "resource \"talos_config_new\" \"this\" {\n" + strings.Join(body, "\n") + "\n}\n"
}

func TestConfigNewIsScopedAndReissuedOnlyWhenItMust(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		n := cluster.controlPlanes[0]
		reader := `roles = ["os:reader"]`

		s.Config(configNewHCL(givenSecrets(s, cluster.secrets), reader, `crt_ttl = "48h"`))
		s.Apply()
		assert.Zero(t, n.Calls(""), "it is made offline")

		crt := s.Attr(configNew, "machine_crt")
		certificate := certificateIn(t, crt)
		assert.Equal(t, []string{"os:reader"}, certificate.Subject.Organization)
		assert.WithinDuration(t, time.Now().Add(48*time.Hour), certificate.NotAfter, time.Hour)
		assert.Equal(t, certificate.NotAfter.Format(time.RFC3339), s.Attr(configNew, "expires_at"))

		// The same CA from a config, and default addresses.
		addresses := `["` + n.Address() + `"]`
		s.Config(configNewHCL(givenSecrets(s, cluster.controlPlane), reader, `crt_ttl = "48h"`, "endpoints = "+addresses, "nodes = "+addresses))
		s.Apply()
		s.PlanEmpty()
		assert.Equal(t, crt, s.Attr(configNew, "machine_crt"))
		assert.Contains(t, acctest.Exec(t, "talosctl", "--talosconfig", s.Write("talosconfig", s.Attr(configNew, "talos_config")), "version"), n.Version())

		s.Config(configNewHCL(givenSecrets(s, cluster.secrets), reader) + resourceOn("talos_reboot", n, "talos_config = talos_config_new.this.talos_config"))
		assert.Contains(t, s.Fails("apply"), "role (os:reader) is too weak")
		assert.Zero(t, n.Reboots())

		s.Config(configNewHCL(givenSecrets(s, freshSecrets(t))))
		s.Apply()
		assert.NotEqual(t, cluster.admin.CA, s.Attr(configNew, "machine_ca"))
		assert.Equal(t, []string{"os:admin"}, certificateIn(t, s.Attr(configNew, "machine_crt")).Subject.Organization)
	})
}

func TestConfigNewIsRenewedDuringRefresh(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Config(configNewHCL(givenSecrets(s, freshSecrets(t)), `crt_ttl = "1h"`, `renew_before = "40m"`) +
			`resource "terraform_data" "user" { input = talos_config_new.this.expires_at }`)
		s.Apply()

		before := attrsOf(s, configNew, "machine_ca", "machine_key", "talos_config")
		s.ShiftClock(25 * time.Minute)

		assert.Regexp(t, `~ input = "\S+" -> "\S+Z"`, acctest.OneLine(s.Apply()), "its users know the new one at plan")
		assert.Equal(t, before["machine_ca"], s.Attr(configNew, "machine_ca"))
		assert.NotEqual(t, before["machine_key"], s.Attr(configNew, "machine_key"))
		assert.NotEqual(t, before["talos_config"], s.Attr(configNew, "talos_config"))
	})
}

func TestConfigNewNamesBadArgumentsAtPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newExistingCluster(t, offlineEndpoint)
		secrets := givenSecrets(s, cluster.secrets)
		s.Write("worker.yaml", cluster.worker)

		cases := map[string][]string{
			"roles: is empty":                        {secrets, "roles = []"},
			"os:reder":                               {"with_secrets = talos_gen_secrets.this.secrets", `roles = ["os:reder"]`},
			"with_secrets: ":                         {`with_secrets = file("worker.yaml")`},
			"endpoints[0]: ":                         {secrets, `endpoints = ["https://127.0.0.1/x"]`},
			"renew_before: must be shorter than crt": {secrets, `crt_ttl = "1h"`, `renew_before = "2h"`},
		}

		for want, body := range cases {
			s.Config(`resource "talos_gen_secrets" "this" {}` + "\n" + configNewHCL(body...))
			assert.Contains(t, s.Fails("plan"), want)
		}
	})
}
