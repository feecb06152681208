//go:build talos

package lifecycle

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config"
	configresource "github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
)

// startTimeout is how long a machine that was just powered on may take to answer.
const startTimeout = 5 * time.Minute

// cluster is the machines, and the stack in testdata that manages them.
type cluster struct {
	*acctest.Stack

	t        *testing.T
	machines []machine
	vars     variables
}

// variables are those of testdata/main.tf.
type variables struct {
	Endpoint   string         `json:"endpoint"`
	Format     string         `json:"format"`
	Kubernetes string         `json:"kubernetes"`
	Nodes      []nodeVariable `json:"nodes"`
	Mode       string         `json:"mode"`
	Sysctl     string         `json:"sysctl"`
	Env        string         `json:"env"`
	Reboot     bool           `json:"reboot"`
	Snapshot   string         `json:"snapshot"`
}

type nodeVariable struct {
	Address   string `json:"address"`
	Role      string `json:"role"`
	Disk      string `json:"disk"`
	Installer string `json:"installer"`
	UpgradeTo string `json:"upgrade_to"`
}

func namedAddresses(t *testing.T) []string {
	t.Helper()

	addresses := strings.Fields(strings.ReplaceAll(os.Getenv("NODES"), ",", " "))
	if len(addresses) < 2 {
		t.Fatal(`name two or more Talos machines in maintenance mode, as NODES="ADDRESS ADDRESS…". This test WIPES them.`)
	}

	seen := map[netip.Addr]bool{}

	for _, text := range addresses {
		address, err := netip.ParseAddr(text)
		if err != nil || seen[address] {
			t.Fatalf("NODES takes distinct IP addresses, and %q is not one", text)
		}

		seen[address] = true
	}

	return addresses
}

// newCluster changes no machine, and fails unless all are in maintenance mode.
func newCluster(t *testing.T) *cluster {
	t.Helper()

	addresses := namedAddresses(t)

	// acctest sends every other connection to a dead proxy.
	t.Setenv("NO_PROXY", strings.Join(addresses, ","))

	c := &cluster{Stack: acctest.New(t, cmp.Or(os.Getenv("CLI"), testcli.Names()[0])), t: t}
	c.vars = variables{
		Endpoint: "https://" + netip.AddrPortFrom(netip.MustParseAddr(addresses[0]), 6443).String(),
		Mode:     "auto", Sysctl: "10", Env: "first",
	}

	for i, address := range addresses {
		m, role := c.awaitMaintenance(address), "worker"
		m.controlPlane = i == 0 || i < 3 && len(addresses) >= 3

		if m.controlPlane {
			role = "controlplane"
		}

		t.Logf("%s runs Talos %s on %s. It becomes a %s, and its %s is WIPED.", address, m.version, m.platform, role, m.disk)

		c.machines = append(c.machines, m)
		c.vars.Nodes = append(c.vars.Nodes, nodeVariable{Address: address, Role: role, Disk: m.disk, Installer: m.installer(m.version)})

		require.Equal(t, c.machines[0].version.Minor, m.version.Minor, "all machines must run the same minor version of Talos")
	}

	var err error

	c.vars.Format, c.vars.Kubernetes, err = settingsFor(c.machines[0].version)
	require.NoError(t, err)

	hcl, err := os.ReadFile("testdata/main.tf")
	require.NoError(t, err)
	c.Config(string(hcl))
	t.Cleanup(c.keepCredentials)

	return c
}

func (c *cluster) awaitMaintenance(address string) machine {
	c.t.Helper()

	for deadline := time.Now().Add(startTimeout); ; time.Sleep(time.Second) {
		m, err := inspect(c.t.Context(), address)
		if err == nil {
			return m
		}

		configured := strings.Contains(err.Error(), "certificate required")
		if configured || time.Now().After(deadline) {
			c.t.Fatalf("%s is not a usable machine in maintenance mode: %v", address, err)
		}
	}
}

// keepCredentials saves the only way into the machines that a failed run leaves configured.
func (c *cluster) keepCredentials() {
	_, err := os.Stat(filepath.Join(c.Dir, "terraform.tfstate"))
	if err != nil || !c.t.Failed() || !c.Has("talos_gen_config.this") {
		return
	}

	file, err := os.CreateTemp("", "talosconfig")
	require.NoError(c.t, err)

	defer file.Close()

	_, err = file.WriteString(c.talosconfig())
	require.NoError(c.t, err)
	c.t.Logf("The machines are left as they are. Their talosconfig is %s", file.Name())
}

func (c *cluster) talosconfig() string { return c.Attr("talos_gen_config.this", "talos_config") }

// apply brings the machines to the variables, after which nothing may be left to do.
func (c *cluster) apply() {
	c.t.Helper()

	encoded, err := json.Marshal(c.vars)
	require.NoError(c.t, err)
	c.Write("terraform.tfvars.json", string(encoded))
	c.Apply()
	c.PlanEmpty()
}

// ask puts one question to a machine over a new connection, which no reboot can have broken.
func ask[T any](c *cluster, m machine, question func(context.Context, *client.Client) (T, error)) T {
	c.t.Helper()

	ctx, cancel := context.WithTimeout(c.t.Context(), callTimeout)
	defer cancel()

	talosconfig, err := clientconfig.FromString(c.talosconfig())
	require.NoError(c.t, err)

	talos, err := client.New(ctx, client.WithConfig(talosconfig), client.WithEndpoints(m.address))
	require.NoError(c.t, err)

	defer talos.Close()

	answer, err := question(ctx, talos)
	require.NoError(c.t, err, m.address)

	return answer
}

func (c *cluster) activeConfig(m machine) config.Provider {
	c.t.Helper()

	return ask(c, m, func(ctx context.Context, talos *client.Client) (*configresource.MachineConfig, error) {
		return safe.StateGetByID[*configresource.MachineConfig](ctx, talos.COSI, configresource.ActiveID)
	}).Provider()
}

// requireRunning checks the two settings that the steps change.
func (c *cluster) requireRunning(sysctl, env string) {
	c.t.Helper()

	for _, m := range c.machines {
		settings := c.activeConfig(m).RawV1Alpha1().MachineConfig
		require.Equal(c.t, sysctl, settings.MachineSysctls[sysctlName], m.address)
		require.Equal(c.t, env, settings.MachineEnv[envName], m.address) //nolint:staticcheck // This form needs a reboot.
	}
}

func (c *cluster) requireVersion(version func(machine) string) {
	c.t.Helper()

	for _, m := range c.machines {
		reply := ask(c, m, func(ctx context.Context, talos *client.Client) (*machineapi.VersionResponse, error) {
			return talos.Version(ctx)
		})
		require.Equal(c.t, "v"+version(m), reply.GetMessages()[0].GetVersion().GetTag(), m.address)
	}
}

// requireVoters checks that each control plane's etcd has one voter for each of them, and no other member.
func (c *cluster) requireVoters() {
	c.t.Helper()

	var (
		own   []uint64
		lists [][]uint64
	)

	for _, m := range c.machines {
		if !m.controlPlane {
			continue
		}

		status := ask(c, m, func(ctx context.Context, talos *client.Client) (*machineapi.EtcdStatusResponse, error) {
			return talos.EtcdStatus(ctx)
		}).GetMessages()[0].GetMemberStatus()
		require.False(c.t, status.GetIsLearner(), "%s is a learner", m.address)

		members := ask(c, m, func(ctx context.Context, talos *client.Client) (*machineapi.EtcdMemberListResponse, error) {
			return talos.EtcdMemberList(ctx, &machineapi.EtcdMemberListRequest{QueryLocal: true})
		}).GetMessages()[0].GetMembers()

		var ids []uint64
		for _, member := range members {
			ids = append(ids, member.GetId())
		}

		own, lists = append(own, status.GetMemberId()), append(lists, ids)
	}

	for _, ids := range lists {
		require.ElementsMatch(c.t, own, ids, "etcd's members")
	}
}

// applyAndExpect applies, and checks by the boot IDs that every machine rebooted, or that none did.
func (c *cluster) applyAndExpect(reboots bool) {
	c.t.Helper()

	var before []string
	for _, m := range c.machines {
		before = append(before, ask(c, m, bootID))
	}

	c.apply()

	for i, m := range c.machines {
		assert.Equal(c.t, reboots, before[i] != ask(c, m, bootID), "whether %s rebooted", m.address)
	}

	c.requireVoters()
}
