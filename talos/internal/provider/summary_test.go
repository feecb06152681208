package provider_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestSummaryIsKnownOnCreateButForItsDigests(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		// The format's own encryption key is not the one that these secrets turn out to have.
		s.Config(`resource "talos_gen_secrets" "old" { talos_version = "v1.2" }
			resource "talos_gen_config" "new" {
			  cluster_name     = "demo"
			  cluster_endpoint = %q
			  talos_version    = "v1.6"
			}
			%s`, offlineEndpoint, genConfigHCL(offlineEndpoint, "with_secrets = talos_gen_secrets.old.secrets",
			`config_patch = ["machine: {sysctls: {vm.swappiness: 10}, env: {A: b}}"]`))
		s.Plan("-out=plan")

		var plan struct {
			Changes []struct {
				Address string
				Change  struct {
					After   struct{ Summary map[string]string }
					Unknown struct{ Summary map[string]bool } `json:"after_unknown"`
				}
			} `json:"resource_changes"`
		}

		require.NoError(t, json.Unmarshal([]byte(s.Run("show", "-json", "plan")), &plan))
		s.Run("apply", "plan")
		s.PlanEmpty()

		for _, resource := range plan.Changes {
			if known, unknown := resource.Change.After.Summary, resource.Change.Unknown.Summary; strings.HasPrefix(resource.Address, "talos_gen_config") {
				stored := s.MapAttr(resource.Address, "summary")
				assert.Equal(t, "/dev/sda", known["worker/machine.install.disk"])
				assert.True(t, unknown["controlplane/machine.ca.key"])
				assert.Subset(t, stored, known)
				assert.Len(t, stored, len(known)+len(unknown))
			}
		}

		assert.Equal(t, "10", s.MapAttr(genConfig, "summary")["worker/machine.sysctls.vm.swappiness"])
	})
}

func TestRevealPathsShowsOldAndNewValuesAndMakesNoDiff(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		controlPlane, worker := network.Add(talostest.NodeOptions{}), network.Add(talostest.NodeOptions{})
		secrets := givenSecrets(s, freshSecrets(t))

		configure := func(paths, zone string) {
			patch := func(name string) string {
				return `config_patch = ["machine: {env: {` + name + `: ` + zone + `, OTHER: ` + zone + `-other}}"]`
			}

			s.Config(`provider "talos" { reveal_paths = %s }
				resource "talos_apply_config" "this" {
				  node         = %q
				  insecure     = true
				  talos_config = talos_gen_config.this.talos_config
				  config       = talos_gen_config.this.worker_config
				  %s
				}
				%s`, paths, worker.Address(), patch("TZ_APPLIED"),
				genConfigHCL(offlineEndpoint, secrets, patch("TZ"), nodeBlock(controlPlane, "controlplane", "insecure = true", patch("TZ_NODE"))))
		}

		configure("null", "west")
		assert.NotContains(t, s.Apply(), "west")

		configure(`["machine.env.TZ*"]`, "west")
		s.PlanEmpty()

		configure(`["machine.env.TZ*"]`, "east")
		plan := acctest.OneLine(s.Plan())

		for _, key := range []string{"worker/machine.env.TZ", controlPlane.Address() + "/machine.env.TZ_NODE", "machine.env.TZ_APPLIED"} {
			assert.Contains(t, plan, `~ "`+key+`" = "west" -> "east"`)
		}

		assert.NotContains(t, plan, "-other")

		configure(`["machine.env.TZ*"]`, "west")
		s.Apply()
		configure("[]", "east")
		assert.NotContains(t, s.Plan(), "west", "a path that is no longer revealed is hidden at once")

		configure(`["cluster.etcd.ca.key"]`, "west")
		assert.Contains(t, acctest.OneLine(s.Fails("plan")), "reveal_paths[0]: is one of the cluster's own secrets")
	})
}
