package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// guideBlocks gives the guide's code blocks by the name in the comment above each.
func guideBlocks(t *testing.T) map[string]string {
	t.Helper()

	guide, err := os.ReadFile("../../../templates/guides/migration.md")
	require.NoError(t, err)

	blocks := map[string]string{}
	named := regexp.MustCompile("(?s)<!-- ([a-z-]+) -->\n```\\w+\n(.*?)```")

	for _, match := range named.FindAllStringSubmatch(string(guide), -1) {
		require.NotContains(t, blocks, match[1])
		blocks[match[1]] = match[2]
	}

	require.NotContains(t, named.ReplaceAllString(string(guide), ""), "```sh", "every shell block needs a name")

	return blocks
}

func configureByGuide(t *testing.T, s *acctest.Stack, name string) {
	t.Helper()
	require.Contains(t, guideBlocks(t), name)
	s.Write("main.tf", guideBlocks(t)[name])
}

func runGuide(t *testing.T, s *acctest.Stack, name string) string {
	t.Helper()
	require.Contains(t, guideBlocks(t), name)

	return s.Shell(guideBlocks(t)[name])
}

// installByGuide runs make in this checkout, and has the CLIs look where they do for a user.
func installByGuide(t *testing.T, s *acctest.Stack, name string) {
	t.Helper()

	checkout, err := filepath.Abs("../../..")
	require.NoError(t, err)

	prebuilt := filepath.Join(t.TempDir(), "provider")
	acctest.ProviderScript(t, prebuilt)

	s.Setenv("TF_CLI_CONFIG_FILE", s.Write("empty.tfrc", ""))
	s.Setenv("CHECKOUT", checkout)
	s.Setenv("MAKEFLAGS", "PREBUILT="+prebuilt)
	s.Shell("cd \"$CHECKOUT\"\n" + guideBlocks(t)[name])
}

func TestEveryCommandOfTheMigrationGuideIsRun(t *testing.T) {
	t.Parallel()

	source, err := os.ReadFile("migration_guide_test.go")
	require.NoError(t, err)

	for name := range guideBlocks(t) {
		assert.Contains(t, string(source), `s, "`+name+`")`)
	}
}

func TestSwitchToTheNewAddress(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		l := restoreLegacy(t, s, "v0.3.0-minimal")

		installByGuide(t, s, "install")
		l.edit("main.tf", "tensor5/talos", talos.Address)
		assert.Contains(t, runGuide(t, s, "replace-provider"), "No changes.")

		runGuide(t, s, "backup")
		assert.Contains(t, s.Read("before-migration.tfstate"), l.values["os_ca_key"])
	})
}

func TestSwitchUnderTheOldAddress(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		restoreLegacy(t, s, "v0.2.0-full")

		registry := map[string]string{"tofu": "registry.opentofu.org", "terraform": "registry.terraform.io"}[s.CLI]
		s.Write(".terraform.lock.hcl", fmt.Sprintf("provider \"%s/tensor5/talos\" {\n  version = \"0.2.0\"\n  constraints = \"~> 0.1\"\n"+
			"  hashes = [\"h1:%s=\"]\n}\n", registry, strings.Repeat("A", 43)))

		installByGuide(t, s, "install-as")
		assert.Contains(t, runGuide(t, s, "init-upgrade"), "No changes.")
		assert.Contains(t, s.Read(".terraform.lock.hcl"), `"0.7.0"`)
	})
}

func TestWipedStateStopsAndRecovers(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		l := restoreLegacy(t, s, "v0.3.0-minimal")
		original, talosconfig := s.Attr(legacyConfig, "control_plane_config"), s.Attr(legacyConfig, "talos_config")
		_, n := l.startNode("v1.11.5", original)

		s.Write("terraform.tfstate.backup", s.Read("terraform.tfstate"))
		s.Write("terraform.tfstate", l.filled("v0.3.0-wiped"))
		s.Write("main.tf", testdata(t, "legacy", "v0.3.0-wiped", "main.tf"))
		s.Write("talosconfig", talosconfig)
		s.Setenv("NODE", n.Address())

		assert.Regexp(t, "has lost its configs and secrets.*with_secrets", s.Fails("apply"))
		assert.Empty(t, s.Attr(legacyConfig, "control_plane_config"))
		s.Write("terraform.tfstate.backup", l.filled("v0.3.0-minimal"))

		recovered := func() { assert.Equal(t, secretsIn(t, original), secretsIn(t, s.Read("controlplane.yaml"))) }
		runGuide(t, s, "recover-output")
		recovered()
		runGuide(t, s, "recover-backup")
		recovered()
		runGuide(t, s, "recover-node")
		recovered()

		l.addArguments(`with_secrets = file("controlplane.yaml")`)
		assert.Regexp(t, "changes more than this edit .*certSANs", acctest.OneLine(s.Apply()))
		s.PlanEmpty()

		l.edit("main.tf", `with_secrets = file("controlplane.yaml")`, `install_disk = "/dev/vda"`)
		s.Apply()

		config := s.Attr(legacyConfig, "control_plane_config")
		assert.Equal(t, secretsIn(t, original), secretsIn(t, config))
		assert.Equal(t, "/dev/vda", valueAt(t, config, "machine", "install", "disk"))
		assert.Equal(t, "v1.2", s.Attr(legacyConfig, "config_format"))
		assert.Contains(t, acctest.Talosctl(t, s.Attr(legacyConfig, "talos_config"), n.Address(), "version"), "v1.11.5")
	})
}

const secretsResource = "talos_gen_secrets.this"

func TestSecretsFromTalosctl(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		configure := func(body string) {
			s.Config("resource \"talos_gen_secrets\" \"this\" {\n%s\n}\n%s", body,
				genConfigHCL(offlineEndpoint, "with_secrets = talos_gen_secrets.this.secrets"))
		}

		configure("")
		s.AsProcess()

		other := newExistingCluster(t, offlineEndpoint)
		assert.Contains(t, s.Fails("import", secretsResource, s.Write("worker.yaml", other.worker)), "worker")

		incomplete := regexp.MustCompile(`(?s)trustdinfo:.*?certs:`).ReplaceAllString(other.secrets, "certs:")
		assert.Contains(t, s.Fails("import", secretsResource, s.Write("incomplete.yaml", incomplete)), "trustdinfo")

		s.Run("import", secretsResource, s.Write("controlplane.yaml", other.controlPlane))
		assert.YAMLEq(t, other.secrets, s.Attr(secretsResource, "secrets"))
		s.Run("state", "rm", secretsResource)

		s.Shell("talosctl gen secrets --talos-version v1.6")
		runGuide(t, s, "import-secrets")

		// The provider quotes a cluster ID that starts with - or _, as one in 32 does.
		unquoted := strings.NewReplacer(`"`, "").Replace
		assert.Equal(t, unquoted(s.Read("secrets.yaml")), unquoted(s.Attr(genConfig, "secrets")))

		configure(`talos_version = "v1.2"`)
		assert.Contains(t, s.Apply(), "0 added, 1 changed, 0 destroyed")
		assert.Equal(t, unquoted(s.Read("secrets.yaml")), unquoted(s.Attr(secretsResource, "secrets")))
	})
}

func TestSwitchFromTheOfficialProviderInOneChange(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		configureByGuide(t, s, "official-before")
		o := startOfficialCluster(t, s)

		configureByGuide(t, s, "official-after")
		o.edit("main.tf", `[file("common.yaml")]`, "[]")

		plan := acctest.OneLine(runGuide(t, s, "official-plan"))
		for _, n := range o.nodes {
			assert.Contains(t, plan, "node "+n.Address()+": runs another config, and these paths will change: machine.sysctls")
		}

		configureByGuide(t, s, "official-after")

		applied := runGuide(t, s, "official-apply")
		assert.Contains(t, applied, "7 added, 0 changed, 0 destroyed")
		assert.NotContains(t, applied, "Warning: node")
		assert.NotContains(t, s.Read("terraform.tfstate"), "siderolabs/talos")
		assert.Contains(t, s.Attr("talos_bootstrap.this", "raw"), o.network.KubernetesEndpoint())
		s.PlanEmpty()

		for _, n := range o.nodes {
			assert.Zero(t, n.Calls("ApplyConfiguration")+n.Calls("Bootstrap")+n.Calls("Reset")+n.Reboots(), n.Address())
		}
	})
}

func TestLostStateIsRebuilt(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newBlockCluster(t, s)
		kept := attrsOf(s, genConfig, "secrets", "control_plane_config", "worker_config", "node_configs")
		touches := func() (count int) {
			for _, n := range c.nodes {
				count += n.Calls("ApplyConfiguration") + n.Calls("Bootstrap") + n.Reboots()
			}

			return count
		}
		before := touches()

		s.Write("talosconfig", s.Attr(genConfig, "talos_config"))
		require.NoError(t, os.Remove(filepath.Join(s.Dir, "terraform.tfstate")))

		c.secrets = ""
		c.configure("one")
		s.AsProcess().Setenv("NODE", c.nodes[1].Address())
		s.Setenv("TALOSCONFIG", filepath.Join(s.Dir, "talosconfig"))
		assert.Contains(t, s.Fails("import", genConfig, c.nodes[3].Address()+"@"+c.nodes[0].Address()), "import from a control plane")
		assert.Contains(t, runGuide(t, s, "import-cluster"), "machine.network.hostname")

		assert.Contains(t, s.Apply(), "0 added, 2 changed, 0 destroyed")
		s.PlanEmpty()
		assert.Equal(t, kept, attrsOf(s, genConfig, "secrets", "control_plane_config", "worker_config", "node_configs"))
		assert.Equal(t, before, touches())
	})
}

func TestImportOfAPlainClusterLeavesAnEmptyPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newExistingCluster(t, offlineEndpoint)
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{Config: cluster.controlPlane})

		s.Config("provider \"talos\" { talos_config = %q }\nimport {\nto = %s\nid = %q\n}\n%s",
			cluster.talosconfig, genConfig, n.Address(), genConfigHCL(offlineEndpoint))
		assert.Contains(t, s.Apply(), "1 imported, 0 added, 0 changed")
		assert.Equal(t, cluster.worker, s.Attr(genConfig, "worker_config"))
	})
}
