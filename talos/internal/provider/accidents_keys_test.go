package provider_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// These tests could leave a cluster running with keys that exist nowhere.

const (
	genSecrets    = "talos_gen_secrets.this"
	genSecretsHCL = "resource \"talos_gen_secrets\" \"this\" {\ntalos_version = \"v1.6\"\n}\n"
	losesKeys     = "this plan would lose the keys of its running cluster"
)

// renamed rewrites main.tf with another name for the resource of a type.
func renamed(s *acctest.Stack, typeName string) {
	s.Write("main.tf", strings.NewReplacer(`"`+typeName+`" "this"`, `"`+typeName+`" "renamed"`, typeName+".this", typeName+".renamed").Replace(s.Read("main.tf")))
}

func keyCopies(t *testing.T, s *acctest.Stack) []string {
	t.Helper()

	paths, err := filepath.Glob(filepath.Join(s.Dir, "errored.*"))
	require.NoError(t, err)

	return paths
}

func TestAccidentTheHolderOfTheKeysIsReplaced(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s.OnFreshRunners(), form, 1, 0)
		f.secrets, f.machines[0].reset = "", false

		secrets := f.up().Attr(genConfig, "secrets")
		assert.Empty(t, keyCopies(t, s))
		assert.Contains(t, f.Fails("apply", "-replace="+genConfig), losesKeys+`, which are held by the talos_gen_config of cluster "demo"`)

		f.Run("taint", genConfig)
		assert.Contains(t, f.Fails("apply"), losesKeys)
		f.Run("untaint", genConfig)

		renamed(s, "talos_gen_config")
		assert.Contains(t, f.Fails("apply"), losesKeys)

		f.Write("moved.tf", "moved {\nfrom = talos_gen_config.this\nto = talos_gen_config.renamed\n}\n")
		assert.Contains(t, f.Plan(), "0 to add, 0 to change, 0 to destroy")
		f.Write("moved.tf", "")

		// With another copy of the keys, or no node that has them, nothing is lost.
		f.secrets = secrets
		f.plan("-replace=" + genConfig)

		f.secrets = ""
		f.write()
		f.Plan("-destroy")
		f.machines[0].Wipe()
		f.Plan("-replace=" + genConfig)
	})
}

func TestGeneratedSecretsAreNotReplacedUnderARunningNode(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{})
		block := nodeBlock(n, controlPlaneRole, "insecure = true")

		s.Config(genSecretsHCL + genConfigHCL(offlineEndpoint, "with_secrets = "+genSecrets+".secrets", block))
		s.Apply()

		original := s.Attr(genSecrets, "secrets")
		assert.Contains(t, s.Fails("apply", "-replace="+genSecrets), losesKeys+", which are held by a talos_gen_secrets")
		s.Plan("-replace=" + genConfig)

		// A node that is off cannot object, and talos_gen_config still has the keys.
		n.PowerOff()
		assert.Contains(t, s.Fails("apply", "-replace="+genSecrets), "this resource still has the old ones")
		n.PowerOn()

		s.Run("state", "rm", genSecrets)
		s.Run("import", genSecrets, s.Write("old.yaml", s.Attr(genConfig, "secrets")))
		s.Apply()
		assert.Equal(t, original, s.Attr(genSecrets, "secrets"))
		assert.Equal(t, 1, n.Calls("ApplyConfiguration"))
		s.PlanEmpty()

		renamed(s, "talos_gen_secrets")
		assert.Contains(t, s.Fails("plan"), losesKeys)

		s.Config(genConfigHCL(offlineEndpoint, block))
		assert.Contains(t, acctest.OneLine(s.Apply()), "the secrets are discarded")
		assert.Equal(t, original, s.Attr(genConfig, "secrets"))
	})
}

func TestKeysAreKeptForTheNodesOfAnotherAlias(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{})

		s.Config("provider \"talos\" {\nalias = \"offline\"\n}\n" + genConfigHCL(offlineEndpoint, "provider = talos.offline", ownSecrets) +
			resourceOn("talos_apply_config", n, "config = talos_gen_config.this.control_plane_config",
				"talos_config = talos_gen_config.this.talos_config", "insecure = true"))
		s.Apply()
		assert.Contains(t, s.Fails("plan", "-replace="+genConfig), losesKeys)

		s.Run("taint", genConfig)
		assert.Contains(t, s.Fails("plan"), losesKeys)
		s.Run("untaint", genConfig)
		s.Destroy()
	})
}

func TestASlowRefreshOfAHolderIsNoLossOfItsKeys(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		slow, n := network.Add(talostest.NodeOptions{}), network.Add(talostest.NodeOptions{})
		sibling := func(name string, body ...string) string {
			return strings.Replace(genConfigHCL(offlineEndpoint, body...), `"this"`, `"`+name+`"`, 1)
		}
		hcl := genConfigHCL(offlineEndpoint, givenSecrets(s, freshSecrets(t)), nodeBlock(slow, controlPlaneRole, "insecure = true")) +
			sibling("second", "with_secrets = terraform_data.vault.output.secrets", nodeBlock(n, controlPlaneRole, "insecure = true"))
		vault := func(revision string) string {
			return "resource \"terraform_data\" \"vault\" {\ninput = { secrets = file(\"secrets.yaml\"), revision = " + revision + " }\n}\n"
		}

		s.Config(hcl + vault("1"))
		s.Apply()

		// The second is planned, with unknown secrets, while the first is being refreshed.
		slow.OnCall(func(string) { time.Sleep(time.Second) })
		s.Config(hcl + vault("2") + sibling("new", ownSecrets))
		assert.Contains(t, acctest.OneLine(s.Plan()), "1 to add, 2 to change, 0 to destroy")
	})
}

func TestAccidentTheCLIIsKilledDuringAFirstInstall(t *testing.T) {
	for name, source := range map[string]struct{ resource, argument string }{
		"talos_gen_config":  {"", ownSecrets},
		"talos_gen_secrets": {genSecretsHCL, "with_secrets = " + genSecrets + ".secrets"},
	} {
		t.Run(name, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
				network := talostest.NewNetwork(t)
				n, never := network.Add(talostest.NodeOptions{}), network.Add(talostest.NodeOptions{})
				blocks := nodeBlock(n, controlPlaneRole, "insecure = true") + "\n" + nodeBlock(never, controlPlaneRole, "insecure = true")

				never.PowerOff()
				s.OnFreshRunners().Config(source.resource + genConfigHCL(offlineEndpoint, source.argument, blocks))
				s.Plan("-out=saved")

				apply := s.Start("apply", "saved")
				require.Eventually(t, func() bool { return n.Config() != "" && n.Up() }, patience, tick)
				apply.Kill()

				// Whatever the CLI had written by then is lost with its runner, or to a backend that it never reached.
				require.NoError(t, os.RemoveAll(filepath.Join(s.Dir, "terraform.tfstate")))

				copies := keyCopies(t, s)
				require.Len(t, copies, 1)

				info, err := os.Stat(copies[0])
				require.NoError(t, err)
				assert.EqualValues(t, 0o600, info.Mode().Perm())
				require.NoError(t, network.Settle())
				assert.Contains(t, s.Fails("apply"), losesKeys+", which are held by the file "+info.Name())

				require.NoError(t, os.Rename(copies[0], filepath.Join(s.Dir, "secrets.yaml")))
				never.PowerOn()
				s.Config(genConfigHCL(offlineEndpoint, `with_secrets = file("secrets.yaml")`, blocks))
				s.Apply()
				s.PlanEmpty()
				assert.Equal(t, secretsIn(t, n.Config()), secretsIn(t, never.Config()))
				assert.Empty(t, keyCopies(t, s))
			})
		})
	}
}

func TestTheCopyOfAnInterruptedApplyGoesOnceStateIsSeenToHaveTheKeys(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		never := talostest.NewNetwork(t).Add(talostest.NodeOptions{})
		never.PowerOff()

		s.OnFreshRunners().Config(genConfigHCL(offlineEndpoint, ownSecrets, nodeBlock(never, controlPlaneRole, "insecure = true")))

		apply := s.Start("apply")
		require.Eventually(t, func() bool { return len(keyCopies(t, s)) == 1 }, patience, tick)
		apply.Interrupt()
		_, _ = apply.Wait()

		require.True(t, s.Has(genConfig))
		assert.Len(t, keyCopies(t, s), 1)

		s.Plan()
		assert.Empty(t, keyCopies(t, s))
	})
}

// otherAlias starts only when the default one has made the secrets, and may outlive it.
const otherAlias = "provider \"talos\" {\nalias = \"other\"\ntalos_config = talos_gen_config.this.talos_config\n}\n"

func TestTheAliasThatInstallsCopiesNewKeysUnlessTheyAreWriteOnly(t *testing.T) {
	for argument, copies := range map[string]int{"config": 1, "config_wo": 0} {
		t.Run(argument, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
				n := talostest.NewNetwork(t).Add(talostest.NodeOptions{})
				s.Config(otherAlias + genConfigHCL(offlineEndpoint, ownSecrets) +
					resourceOn("talos_apply_config", n, "provider = talos.other", "insecure = true", argument+" = talos_gen_config.this.control_plane_config"))

				installing, proceed := make(chan struct{}), make(chan struct{})
				hold := sync.OnceFunc(func() {
					close(installing)
					<-proceed
				})

				n.OnCall(func(method string) {
					if method == "ApplyConfiguration" {
						hold()
					}
				})

				apply := s.OnFreshRunners().Start("apply")
				select {
				case <-installing:
				case <-time.After(patience):
					require.FailNow(t, "the node got no config")
				}

				// The copy of the alias that made them is a secrets.yaml, and goes with its process.
				assert.Eventually(t, func() bool {
					paths := keyCopies(t, s)

					return len(paths) == copies && !slices.ContainsFunc(paths, func(path string) bool {
						content, _ := os.ReadFile(path)

						return !strings.Contains(string(content), "type: controlplane")
					})
				}, patience, tick)
				close(proceed)

				output, err := apply.Wait()
				require.NoError(t, err, output)
				assert.Empty(t, keyCopies(t, s))
			})
		})
	}
}

func TestABootstrapOfAnotherAliasFailsForABlockToo(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		n, failing := network.Add(talostest.NodeOptions{}), network.Add(talostest.NodeOptions{})
		failing.Inject(talostest.InstallerFails)

		s.Config(otherAlias + bootstrapHCL(n.Address(), "provider = talos.other") + genConfigHCL(network.KubernetesEndpoint(), ownSecrets,
			nodeBlock(n, controlPlaneRole, "insecure = true"), nodeBlock(failing, workerRole, "insecure = true")))
		assert.Contains(t, s.OnFreshRunners().Fails("apply"), "the cluster is up, but not every node block")
	})
}

func TestAccidentAWorkersBlockFailsToInstallInAFirstApply(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asNodeBlocks, 1, 1)
		f.secrets = ""

		worker := f.machines[1]
		worker.Inject(talostest.InstallerFails)

		_, failure, _ := strings.Cut(f.fails("apply"), "Error: ")
		assert.Contains(t, failure, "node "+worker.Address()+": took its config but is back in maintenance mode")
		assert.Equal(t, addressesOf(f.machines[0]), f.EtcdMembers())
		assert.Empty(t, keyCopies(t, s))

		secrets := f.Attr(genConfig, "secrets")
		worker.Heal()
		f.Apply()
		f.PlanEmpty()
		assert.Equal(t, secrets, f.Attr(genConfig, "secrets"))
		assert.Equal(t, 1, f.calls("Bootstrap"))
	})
}

func TestWorkersAloneFailTheirCreateWhereNoSecretIsNew(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, talostest.DefaultVersion, 1, 0)
		n := c.network.Add(talostest.NodeOptions{})
		n.Inject(talostest.InstallerFails)

		s.Config(genConfigHCL(c.network.KubernetesEndpoint(), givenSecrets(s, c.secrets), nodeBlock(n, workerRole, "insecure = true")))
		assert.Contains(t, s.Fails("apply"), "the install failed")

		n.Heal()
		s.Apply()
		s.PlanEmpty()
	})
}
