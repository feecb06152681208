package provider_test

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const (
	controlPlaneRole = "controlplane"
	workerRole       = "worker"
)

// ownSecrets has a talos_gen_config make secrets whose service account key is not RSA, which takes seconds.
const ownSecrets = `talos_version = "v1.6"`

// machine is a simulated node, and how the HCL speaks of it.
type machine struct {
	*talostest.Node

	role, key string
	inBlock   bool   // a node block, rather than an instance of talos_apply_config.ROLE
	address   string // as the HCL spells it
	fromVM    bool   // the address is an output of another resource
	revision  int    // of that resource, whose update makes the address unknown
	reset     bool
	userData  bool   // it is not marked insecure
	patch     string // an HCL object

	maintenanceAddress string
}

// fleetHCL is all that the HCL of a fleet says.
type fleetHCL struct {
	machines []machine

	counted          bool // resources use count, not for_each
	kubernetes       string
	patches          []string // HCL objects, for all nodes
	timeout, mode    string
	founder          func(machine) string // gives the node of talos_bootstrap
	provider, config string               // more lines of the provider and of talos_gen_config
	each             string               // more arguments of every node, in either form
	resources, more  string               // more lines of each talos_apply_config, and of the file
}

// fleet is a running cluster whose HCL an operator edits. Its nodes have reset_on_destroy.
type fleet struct {
	*acctest.Stack
	*talostest.Network
	fleetHCL

	t        *testing.T
	secrets  string // "" to have talos_gen_config make them
	endpoint string
	started  []*talostest.Node
}

// newFleet brings nothing up yet.
func newFleet(t *testing.T, s *acctest.Stack, form layout, controlPlanes, workers int, options ...talostest.NetworkOption) *fleet {
	t.Helper()

	f := &fleet{
		Stack: s, Network: talostest.NewNetwork(t, options...), t: t, secrets: freshSecrets(t),
		fleetHCL: fleetHCL{counted: form == asCount, kubernetes: "1.34.3", timeout: "2m", mode: "auto", founder: machine.Address},
	}
	f.endpoint = f.KubernetesEndpoint()

	for i := range controlPlanes + workers {
		role := workerRole
		if i < controlPlanes {
			role = controlPlaneRole
		}

		f.machines = append(f.machines, f.blank(role, form == asNodeBlocks, talostest.NodeOptions{}))
	}

	return f
}

// with adds blank machines that have the options.
func (f *fleet) with(form layout, role string, count int, options talostest.NodeOptions) *fleet {
	for range count {
		f.machines = append(f.machines, f.blank(role, form == asNodeBlocks, options))
	}

	return f
}

func (f *fleet) blank(role string, inBlock bool, options talostest.NodeOptions) machine {
	n := f.Add(options)
	f.started = append(f.started, n)

	return machine{Node: n, role: role, key: fmt.Sprintf("n%d", len(f.started)), inBlock: inBlock, address: n.Address(), reset: true}
}

// up applies the HCL, and starts counting anew.
func (f *fleet) up(args ...string) *fleet {
	f.t.Helper()

	f.write()
	f.Apply(args...)
	require.NoError(f.t, f.Settle())
	f.ResetCounters()

	return f
}

func (f *fleet) withRole(role string) []machine {
	return slices.DeleteFunc(slices.Clone(f.machines), func(m machine) bool { return m.role != role })
}

func (f *fleet) edit(change func(*machine)) {
	for i := range f.machines {
		change(&f.machines[i])
	}
}

// instance is the address of a machine's resource.
func (f *fleet) instance(m machine) string {
	if !f.counted {
		return fmt.Sprintf("talos_apply_config.%s[%q]", m.role, m.key)
	}

	siblings := slices.DeleteFunc(f.withRole(m.role), func(other machine) bool { return other.inBlock })

	return fmt.Sprintf("talos_apply_config.%s[%d]", m.role, slices.IndexFunc(siblings, func(other machine) bool { return other.Node == m.Node }))
}

// write gives each VM a resource of its own, so that only the addresses of those that change are unknown.
func (f *fleet) write() {
	timeouts := timeoutsHCL(f.timeout, "create", "update", "delete")
	body := []string{ownSecrets, fmt.Sprintf("kubernetes_version = %q", f.kubernetes), timeouts, f.config}
	if f.secrets != "" {
		body[0] = givenSecrets(f.Stack, f.secrets)
	}
	instances := map[string]string{}

	var vms, patches string

	for _, patch := range f.patches {
		patches += "yamlencode(" + patch + "), "
	}

	if patches != "" {
		body = append(body, "config_patch = ["+patches+"]")
	}

	for _, m := range f.machines {
		address := fmt.Sprintf("%q", m.address)
		if m.fromVM {
			name := "vm" + strings.ReplaceAll(m.Address(), ".", "_")
			vms += fmt.Sprintf("resource \"terraform_data\" %q {\ninput = { address = %s, revision = %d }\n}\n", name, address, m.revision)
			address = "terraform_data." + name + ".output.address"
		}

		settings := fmt.Sprintf("address = %s\ninsecure = %t\nreset_on_destroy = %t\nconfig_patch = [yamlencode(%s)]\nmode = %q\n",
			address, !m.userData, m.reset, cmp.Or(m.patch, "{}"), f.mode)
		settings += fmt.Sprintf("maintenance_address = %q\n", m.maintenanceAddress)

		switch {
		case m.inBlock:
			body = append(body, fmt.Sprintf("node {\nrole = %q\n%s%s\n}", m.role, settings, f.each))
		case f.counted:
			instances[m.role] += fmt.Sprintf("{\n%s},\n", settings)
		default:
			instances[m.role] += fmt.Sprintf("%q = {\n%s}\n", m.key, settings)
		}
	}

	resource := func(role, output, after string) string {
		nodes, meta, each := "{\n"+instances[role]+"}", "for_each = local."+role, "each.value"
		if f.counted {
			nodes, meta, each = "[\n"+instances[role]+"]", "count = length(local."+role+")", "local."+role+"[count.index]"
		}

		return fmt.Sprintf(`locals {
			%[1]s = %[2]s
			}
			resource "talos_apply_config" %[1]q {
			%[3]s
			node = %[4]s.address
			insecure = %[4]s.insecure
			reset_on_destroy = %[4]s.reset_on_destroy
			config_patch = %[4]s.config_patch
			mode = %[4]s.mode
			maintenance_address = %[4]s.maintenance_address
			
			config = talos_gen_config.this.%[5]s
			talos_config = talos_gen_config.this.talos_config
			depends_on = [%[6]s]
			%[7]s
			%[8]s
			}
			`, role, nodes, meta, each, output, after, timeouts, f.resources+"\n"+f.each)
	}

	var founder string
	if controlPlanes := f.withRole(controlPlaneRole); len(controlPlanes) > 0 {
		founder = bootstrapHCL(f.founder(controlPlanes[0]), "talos_config = talos_gen_config.this.talos_config",
			"depends_on = [talos_apply_config.controlplane]", timeoutsHCL(f.timeout, "create", "update"))
	}

	f.Config(fmt.Sprintf("provider \"talos\" {\n%s\n}\n", f.provider) + vms + genConfigHCL(f.endpoint, body...) +
		resource(controlPlaneRole, "control_plane_config", "") + resource(workerRole, "worker_config", "talos_apply_config.controlplane") +
		founder + f.more)
}

// plan writes the HCL, and gives the plan on one line.
func (f *fleet) plan(args ...string) string {
	f.t.Helper()
	f.write()

	return acctest.OneLine(f.Plan(args...))
}

// fails writes the HCL, and runs a command that must fail.
func (f *fleet) fails(command string, args ...string) string {
	f.t.Helper()
	f.write()

	return f.Fails(command, args...)
}

// hurry stores timeouts that suit a wait which is meant to run out.
func (f *fleet) hurry() {
	f.timeout = timeoutOfAtLeast(10)
	f.up()
}

func (f *fleet) calls(method string) (total int) {
	for _, n := range f.started {
		total += n.Calls(method)
	}

	return total
}

// running counts the nodes whose config holds the text.
func (f *fleet) running(text string) (count int) {
	for _, n := range f.started {
		if strings.Contains(n.Config(), text) {
			count++
		}
	}

	return count
}

// assertUntouched checks that no node was sent a config, rebooted or reset.
func (f *fleet) assertUntouched() {
	f.t.Helper()
	assert.Zero(f.t, f.calls("Reset"), "resets")
	assert.Zero(f.t, f.calls("ApplyConfiguration"), "configs")
	assert.Zero(f.t, f.calls("Reboot"), "reboots")
}

func addressesOf(machines ...machine) []string {
	addresses := make([]string, len(machines))
	for i, m := range machines {
		addresses[i] = m.Address()
	}

	return slices.Sorted(slices.Values(addresses))
}

// forward gives a node a second address, as a NAT would, which nothing but its answers ties to it.
func forward(t *testing.T, n *talostest.Node) string {
	t.Helper()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	relay := func(client net.Conn) {
		defer client.Close()

		server, err := net.Dial("tcp", n.Endpoint())
		if err != nil {
			return
		}

		go func() {
			defer server.Close()

			_, _ = io.Copy(server, client)
		}()

		_, _ = io.Copy(client, server)
	}

	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}

			go relay(client)
		}
	}()

	return listener.Addr().String()
}
