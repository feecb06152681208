package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/talostest"
)

// The provider can no longer create such state, so the node is given its config behind its back, and imported.
func TestAMistakeThatANodeHasIsAWarningUntilItIsEdited(t *testing.T) {
	const mistake = "machine: {kubelet: {extraArgs: {node-labels: '${labels}'}}}"

	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newExistingCluster(t, offlineEndpoint)
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{Config: patchedTolerantly(t, cluster.controlPlane, mistake)})

		s.Write("talosconfig", cluster.talosconfig)
		s.Write("config.yaml", cluster.controlPlane)
		s.Write("patch.yaml", mistake)

		configure := func(more string) {
			s.Config(`provider "talos" { talos_config = file("talosconfig") }
				import {
				  to = talos_apply_config.this
				  id = %q
				}
				data "talos_machineconfig_patch" "this" {
				  config       = file("config.yaml")
				  config_patch = [%q]
				}
				resource "talos_apply_config" "this" {
				  node         = %[1]q
				  config       = file("config.yaml")
				  config_patch = ["@%[3]s", %[4]s]
				}`, n.Address(), "machine: {install: {disk: $DISK}}", filepath.Join(s.Dir, "patch.yaml"), more)
		}

		configure("null")
		s.Apply()

		warnings := acctest.OneLine(s.PlanEmpty())
		assert.Contains(t, warnings, "Warning: config: machine.kubelet.extraArgs.node-labels: holds an unrendered")
		assert.Contains(t, warnings, "Warning: config_patch[0]: machine.install.disk: holds an unrendered", "a data source has no state")

		configure(`"machine: {nodeLabels: {stage: two}}"`)
		assert.Contains(t, acctest.OneLine(s.Apply()), "an error once it is edited")
		assert.Equal(t, "two", stageOf(t, n.Config()))

		s.Write("patch.yaml", mistake+"\ndebug: true")
		assert.Regexp(t, `Error: config_patch\[0\]: .* holds an unrendered`, acctest.OneLine(s.Fails("plan")))
	})
}

func patchedTolerantly(t *testing.T, config, text string) string {
	t.Helper()

	patch, err := machineconfig.ReadPatch("", text)
	require.NoError(t, err)

	result, err := machineconfig.ApplyPatches(config, []machineconfig.Patch{patch}, machineconfig.PatchOptions{Tolerant: true})
	require.NoError(t, err)

	return result.Config
}

func TestTildeIsTheHomeFolderAndAnEmptyTalosconfigWarns(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster, folder := newExistingCluster(t, offlineEndpoint), t.TempDir()
		network := talostest.NewNetwork(t)
		n := network.Add(talostest.NodeOptions{Config: cluster.controlPlane})

		for name, text := range map[string]string{"talosconfig": cluster.talosconfig, "secrets.yaml": cluster.secrets} {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
		}

		s.AsProcess().Setenv("HOME", folder)

		const provider = `provider "talos" {
			  talos_config      = ""
			  talos_config_path = "~/talosconfig"
			}
			`

		s.Config(provider+`import {
			  to = talos_gen_secrets.this
			  id = "~/secrets.yaml"
			}
			resource "talos_gen_secrets" "this" {}
			resource "talos_bootstrap" "this" { node = %q }
			resource "talos_etcd_snapshot" "this" {
			  node         = talos_bootstrap.this.node
			  talos_config = ""
			  path         = "~/backups/etcd.db"
			}`, n.Address())

		warned := planDiagnostics(t, s, "warning")
		assert.Contains(t, warned["talos_etcd_snapshot.this"], "talos_config: is empty")
		delete(warned, "talos_etcd_snapshot.this")
		assert.Contains(t, fmt.Sprint(warned), "talos_config: is empty", "the provider's own")

		s.Apply()
		assert.FileExists(t, filepath.Join(folder, "backups", "etcd.db"))
		assert.NoDirExists(t, filepath.Join(s.Dir, "~"))
		assert.NotContains(t, s.PlanEmpty(), "no longer")

		s.Config(provider+`resource "talos_bootstrap" "again" {
			  node         = %q
			  recover_from = "~/backups/etcd.db"
			}`, talostest.NewNetwork(t).Add(talostest.NodeOptions{Config: cluster.controlPlane}).Address())
		s.Apply()
	})
}
