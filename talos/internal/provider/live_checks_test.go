package provider_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func linkPatch(settings string) string {
	return `{ machine = { network = { interfaces = [{ interface = "eth0", ` + settings + ` }] } } }`
}

func TestAChangeIsHeldAgainstTheLiveMachine(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 1).with(form, workerRole, 1, talostest.NodeOptions{FollowsConfig: true})
		other, leased := &f.machines[1], &f.machines[2]

		leased.patch = linkPatch("mtu = 9000")
		if form == asNodeBlocks {
			assert.Contains(t, f.fails("plan"), "would end DHCP on eth0", "a first config")
		}
		leased.patch = ""
		f.up()

		const encryption = `{ machine = { systemDiskEncryption = { ephemeral = { provider = "luks2", keys = [{ slot = 0, nodeID = {} }] } } } }`
		for patch, refusal := range map[string]string{
			linkPatch("mtu = 9000"): "would end DHCP on eth0, and so take away " + leased.Address(),
			`{ apiVersion = "v1alpha1", kind = "LinkConfig", name = "eth9", mtu = 9000 }`: "would end DHCP on eth0",
			encryption: "turns encryption on for the volume EPHEMERAL, which is in use",
		} {
			leased.patch = patch
			assert.Contains(t, f.fails("plan"), refusal)
		}

		f.mode, leased.patch = "staged", encryption
		assert.Contains(t, f.plan(), "wipe that volume with")

		f.mode, other.patch, leased.patch = "auto", `{ machine = { network = { hostname = "one" } } }`, `{ machine = { network = { hostname = "ONE" } } }`
		assert.Contains(t, f.fails("plan"), "get the same hostname")

		other.patch = linkPatch(`dhcp = true, addresses = ["192.0.2.7/24"]`)
		leased.patch = other.patch
		assert.Contains(t, f.fails("plan"), "get the same static address, 192.0.2.7")
		f.assertUntouched()

		// The other worker has its address from its platform, and a floating address may be on both.
		other.patch, leased.patch = linkPatch(`addresses = ["192.0.2.7/32"]`), linkPatch(`mtu = 9000, dhcp = true, addresses = ["192.0.2.7/32"]`)
		f.config = `install_disk = "/dev/sdb"`
		assert.Contains(t, f.plan("-out=saved"), "so the install disk /dev/sdb has no effect")
		f.Run("apply", "saved")
		assert.Equal(t, 2, f.running("192.0.2.7/32"))
	})
}

func TestANewEndpointKeepsTheIssuerOfARunningCluster(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0).up()
		f.endpoint = strings.Replace(f.endpoint, "127.0.0.1", "localhost", 1)

		advice := regexp.MustCompile(`would void the token of every running pod.*? for the control planes: (".*?")`).FindStringSubmatch(f.fails("plan"))
		require.NotNil(t, advice)

		f.config = "config_patch_control_plane = [" + advice[1] + "]"
		assert.NotContains(t, f.plan(), "token")
	})
}

func TestAnUpgradeIsCheckedWithTheConfigThatItWillRun(t *testing.T) {
	const (
		talos14 = "registry.example.com/installer:v1.14.1"
		denied  = `{ cluster = { apiServer = { extraArgs = { tls-min-version = "VersionTLS13" } } } }`
	)

	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0)
		f.machines[0].patch = denied
		f.up()

		const refusal = "does not work on Talos v1.14.1: cluster.apiServer.extraArgs.tls-min-version: Talos sets this flag itself"
		f.more = forEachNode("talos_upgrade", f.started, imageArgument(talos14), "talos_config = talos_gen_config.this.talos_config")
		assert.Contains(t, f.fails("plan"), refusal)

		f.more, f.each = "", imageArgument(talos14)
		assert.Contains(t, f.fails("plan"), refusal)

		f.each = imageArgument("registry.example.com/installer:v1.12.6")
		f.machines[0].patch = `{ apiVersion = "v1alpha1", kind = "EnvironmentConfig", variables = { A = "b" } }`
		assert.Contains(t, f.fails("plan"), "Talos v1.12.6 does not know EnvironmentConfig")
		f.assertUntouched()

		f.each, f.machines[0].patch = imageArgument(talos14), ""
		f.write()
		f.Apply()
		f.assertRun("v1.14.1", 1)

		f.machines[0].patch = denied
		assert.Contains(t, f.fails("plan"), refusal)
	})
}

func TestAnUpgradeNeedsATalosThatRunsTheKubernetes(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 0)
		f.kubernetes = "1.31.4"
		f.up()

		f.more = forEachNode("talos_upgrade", f.started, imageArgument("registry.example.com/installer:v1.14.1"), "talos_config = talos_gen_config.this.talos_config")
		assert.Contains(t, f.fails("plan"), "Kubernetes 1.31.4 is too old to be used with Talos 1.14.1")

		f.more = strings.Replace(f.more, "v1.14.1", "v1.13.10", 1)
		assert.Contains(t, f.plan(), "will reboot")
	})
}

func TestAnUpgradeKeepsTheKernelArgumentsOfAGRUBMachine(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0).with(form, workerRole, 2, talostest.NodeOptions{GRUB: true})
		f.machines[0].patch = `{ machine = { install = { extraKernelArgs = ["quiet"] } } }`
		f.machines[1].patch = f.machines[0].patch
		f.up()

		f.each = stockImage("v1.13.10")
		f.write()
		f.Apply()
		f.assertRun("v1.13.10", 1)

		for i, want := range []int{1, 0, 1} {
			assert.Equal(t, want, f.machines[i].Calls("LifecycleService/Upgrade"), "this call drops the arguments")
		}
	})
}

func TestExtensionsAreNotLostUnasked(t *testing.T) {
	own := strings.Repeat("ab", 32)
	factory := func(schematic, version string) string {
		return "factory.talos.dev/metal-installer/" + schematic + ":" + version
	}

	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 0, 0).with(form, controlPlaneRole, 1, talostest.NodeOptions{Schematic: own, Extensions: []string{"iscsi-tools", "modules.dep"}})
		assert.Contains(t, f.fails("apply"), "set image or install_image to "+factory(own, newTalos))
		assert.Zero(t, f.calls("ApplyConfiguration"))

		f.each = imageArgument(factory(own, newTalos))
		f.up()

		f.each = imageArgument(factory("376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba", newTalos))
		assert.Contains(t, f.plan(), "will lose its system extensions (iscsi-tools) and any kernel arguments of its image; to keep them, use "+factory(own, newTalos))

		f.each = stockImage("v1.14.1")
		plan := f.plan()
		assert.Contains(t, plan, "is not published for Talos 1.14 and later; use "+factory(own, "v1.14.1"))
		assert.NotContains(t, plan, "376567988", "no warning advises an installer that another warns of")
	})
}

func TestADiskImageSaysWhatHasNoEffect(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 0, 0).with(asNodeBlocks, controlPlaneRole, 1, talostest.NodeOptions{Installed: true})
		assert.NotContains(t, f.plan(), "no effect")

		f.config = "install_disk = \"/dev/sdb\"\ninstall_image = \"factory.talos.dev/metal-installer/" + strings.Repeat("ab", 32) + ":v1.13.9\""
		plan := f.plan()
		assert.Contains(t, plan, "has Talos on /dev/sda already, so the install disk /dev/sdb has no effect")
		assert.Contains(t, plan, "the schematic of install_image has no effect; set image")
	})
}

func TestAPatchIsCheckedAloneWhileItsConfigIsUnknown(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0)
		f.secrets, f.config = "", "additional_sans = [terraform_data.later.id]"
		f.more = `resource "terraform_data" "later" {}`

		f.machines[0].patch = `{ machine = { nodeLables = { a = "b" } } }`
		assert.Contains(t, f.fails("plan"), "did you mean nodeLabels?")

		f.machines[0].patch, f.patches = `{ machine = { nodeLabels = { a = "b" } } }`, []string{`[{ op = "add", path = "/machine/sysctl", value = {} }]`}
		assert.Contains(t, f.fails("plan"), "did you mean sysctls?")

		f.patches = nil
		f.plan()
	})
}

func TestSecretsAreReadFromAFileAfterAnAt(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newExistingCluster(t, offlineEndpoint)
		s.Config(genConfigHCL(offlineEndpoint, `with_secrets = "@`+s.Write("secrets.yaml", cluster.secrets)+`"`))
		s.Apply()
		assert.Equal(t, cluster.admin.CA, s.Attr("talos_gen_config.this", "machine_ca"))
		assert.NotContains(t, s.PlanEmpty(), "Warning")
	})
}

func TestALearnerThatIsBeingPromotedIsNoCauseForAWarning(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 0).with(asForEach, controlPlaneRole, 1, talostest.NodeOptions{JoinTime: time.Hour})
		f.write()
		f.Apply()

		require.Eventually(t, f.machines[1].HasEtcdData, patience, tick)
		assert.NotContains(t, f.PlanEmpty(), "learner")

		f.patches = []string{envPatch("second")}
		assert.NotRegexp(t, "learner|held back", f.plan())
		assert.Len(t, f.EtcdVoters(), 1)
	})
}
