package rollout_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/testpace"
	"terraform-provider-talos/talos/talostest"
)

const (
	// patience is for waits that succeed, and shortWait for those that are meant to run out.
	patience  = 2 * time.Minute
	shortWait = 3 * time.Second * testpace.Slowdown
	tick      = 10 * time.Millisecond

	baseKubernetes = "1.34.3"

	livePatch    = "machine: {nodeLabels: {stage: live}}"
	rebootPatch  = "machine: {env: {HTTP_PASSWORD: hunter2}}"
	sysctlPatch  = "machine: {sysctls: {vm.swappiness: '1'}}"
	networkPatch = "machine: {network: {nameservers: [192.0.2.53]}}"
)

// run is one provider process, with fixed waits that suit simulated nodes, and a folder of its own for its locks.
type run struct {
	*rollout.Coordinator
	planner *plan.Planner
	folder  string
}

func newRun(t testing.TB, maxUnavailable int) *run {
	return newRunWith(t, rollout.Options{MaxUnavailable: maxUnavailable})
}

func newRunWith(t testing.TB, options rollout.Options) *run {
	r := &run{folder: t.TempDir()}
	options.Pace, options.Folder = rollout.QuickPace(), func() string { return r.folder }
	r.Coordinator = rollout.NewCoordinator(options)
	r.planner = plan.New(r.Coordinator)

	return r
}

// ShareFolder puts its locks there. "" stands for a computer with no writable folder.
func (r *run) ShareFolder(folder string) { r.folder = folder }

func (r *run) Plan(ctx context.Context, intent plan.Intent) (roster.Ticket, []string, error) {
	return r.planner.Plan(ctx, intent)
}

func (r *run) wait(ctx context.Context, request health.Request) error {
	request.Run = r.Run

	return health.Wait(ctx, request)
}

var destroys = roster.KeyPlan{Destroys: true}

// fixture is a simulated network with the secrets and configs of one cluster.
type fixture struct {
	*talostest.Network
	*run

	t           testing.TB
	secrets     *machineconfig.Secrets
	credentials node.Credentials
	kubernetes  string // the version that config generates
	talos       string // the version that new nodes run

	controlPlanes, workers []*talostest.Node
	roles                  map[*talostest.Node]machineconfig.Role
	configs                map[[3]string]string
}

func newFixture(t testing.TB) *fixture {
	t.Helper()

	return newFixtureOn(t, talostest.NewNetwork(t))
}

func newFixtureOn(t testing.TB, network *talostest.Network) *fixture {
	t.Helper()

	// Before v1.7 the service account key is ECDSA, which is quick to make.
	secrets, err := machineconfig.NewSecrets(machineconfig.Format{Major: 1, Minor: 6})
	require.NoError(t, err)

	certificate, err := secrets.IssueClient([]string{"os:admin"}, time.Now(), time.Hour)
	require.NoError(t, err)

	credentials, err := node.NewCredentials(certificate.CA, certificate.Crt, certificate.Key)
	require.NoError(t, err)

	return &fixture{
		Network: network, run: newRun(t, 1),
		t: t, secrets: secrets, credentials: credentials, kubernetes: baseKubernetes,
		roles: map[*talostest.Node]machineconfig.Role{}, configs: map[[3]string]string{},
	}
}

// newCluster is a fixture with a bootstrapped cluster.
func newCluster(t testing.TB, controlPlanes, workers int) *fixture {
	t.Helper()

	return newFixture(t).start(controlPlanes, workers)
}

func (f *fixture) boot(controlPlanes, workers int) *fixture {
	for range controlPlanes {
		f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, "")})
	}

	for range workers {
		f.add(machineconfig.Worker, talostest.NodeOptions{Config: f.config(machineconfig.Worker, "")})
	}

	require.NoError(f.t, f.Settle())

	return f
}

func (f *fixture) start(controlPlanes, workers int) *fixture {
	f.t.Helper()

	require.NoError(f.t, f.boot(controlPlanes, workers).controlPlanes[0].Bootstrap())
	require.NoError(f.t, f.Settle())
	f.ResetCounters()

	return f
}

func (f *fixture) add(role machineconfig.Role, options talostest.NodeOptions) *talostest.Node {
	if options.Version == "" {
		options.Version = f.talos
	}

	n := f.Add(options)

	f.roles[n] = role

	if role == machineconfig.ControlPlane {
		f.controlPlanes = append(f.controlPlanes, n)
	} else {
		f.workers = append(f.workers, n)
	}

	return n
}

func (f *fixture) blank(role machineconfig.Role) *talostest.Node {
	return f.add(role, talostest.NodeOptions{})
}

// unjoined adds a control plane that has its config, and does not join until it is healed.
func (f *fixture) unjoined() *talostest.Node {
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Installed: true})
	n.Inject(talostest.NeverJoins)
	require.NoError(f.t, n.SetConfig(f.config(machineconfig.ControlPlane, "")))
	require.NoError(f.t, f.Settle())

	return n
}

// described is how a verdict names a machine.
func described(n *talostest.Node) string { return fmt.Sprintf("%s (%s)", n.Hostname(), n.Address()) }

func (f *fixture) all() []*talostest.Node {
	return append(append([]*talostest.Node{}, f.workers...), f.controlPlanes...)
}

// nextRun forgets the lock and the first failure, as a new provider process does.
func (f *fixture) nextRun() { f.run = newRun(f.t, 1) }

func (f *fixture) config(role machineconfig.Role, patch string) string {
	f.t.Helper()

	key := [3]string{string(role), patch, f.kubernetes}
	if config, ok := f.configs[key]; ok {
		return config
	}

	var patches []machineconfig.Patch

	if patch != "" {
		read, err := machineconfig.ReadPatch("config_patch[0]", patch)
		require.NoError(f.t, err)

		patches = append(patches, read)
	}

	result, err := machineconfig.Generate(machineconfig.Options{
		ClusterName: "test", ClusterEndpoint: f.KubernetesEndpoint(), KubernetesVersion: f.kubernetes,
		InstallDisk: "/dev/sda", InstallImage: machineconfig.DefaultInstallImage, DNSDomain: "cluster.local",
		Format: machineconfig.Format{Major: 1, Minor: 2}, ClusterDiscovery: true,
	}, f.secrets, role, patches, machineconfig.PatchOptions{})
	require.NoError(f.t, err)

	f.configs[key] = result.Config

	return result.Config
}

func (f *fixture) machine(n *talostest.Node) observe.Machine { return f.via(n.Endpoint(), n.Address()) }

// running is the machine with the image that it is to run.
func (f *fixture) running(n *talostest.Node, image node.Image) observe.Machine {
	m := f.machine(n)
	m.Image = image

	return m
}

func (f *fixture) via(endpoint, address string) observe.Machine {
	target, err := node.NewTarget(endpoint, address)
	require.NoError(f.t, err)

	return observe.Machine{Target: target, Credentials: f.credentials}
}

func (f *fixture) change(n *talostest.Node, patch string, mode rollout.Mode) rollout.Change {
	return rollout.Change{Machine: f.machine(n), Config: f.config(f.roles[n], patch), Mode: mode}
}

func (f *fixture) changes(patch string, nodes ...*talostest.Node) (changes []rollout.Change) {
	for _, n := range nodes {
		changes = append(changes, f.change(n, patch, rollout.ModeAuto))
	}

	return changes
}

func (f *fixture) firstConfigs(nodes ...*talostest.Node) []rollout.Change {
	changes := f.changes("", nodes...)
	for i := range changes {
		changes[i].Insecure = true
	}

	return changes
}

// preview plans the changes in a run of their own.
func (f *fixture) preview(changes []rollout.Change) ([]string, error) {
	var intent plan.Intent
	for _, change := range changes {
		change.New = change.MayBeAbsent
		intent.Wanted = append(intent.Wanted, plan.Wanted{Change: change, Pending: true})
	}

	_, warnings, err := newRun(f.t, 1).Plan(f.t.Context(), intent)

	return warnings, err
}

// applyWhole applies as node blocks do.
func (f *fixture) applyWhole(timeout time.Duration, changes ...rollout.Change) (rollout.Report, error) {
	return f.Apply(f.t.Context(), rollout.Request{Changes: changes, Timeout: timeout, Whole: true})
}

func (f *fixture) mustApply(changes ...rollout.Change) rollout.Report {
	f.t.Helper()

	report, err := f.applyWhole(patience, changes...)
	require.NoError(f.t, err)

	return report
}

// applyEach applies as for_each does.
func (f *fixture) applyEach(ctx context.Context, timeout time.Duration, changes ...rollout.Change) []error {
	errs := make([]error, len(changes))

	var group sync.WaitGroup

	for i, change := range changes {
		group.Go(func() {
			_, errs[i] = f.Apply(ctx, rollout.Request{Changes: []rollout.Change{change}, Timeout: timeout})
		})
	}

	group.Wait()

	return errs
}

func (f *fixture) assertHave(patch string, nodes ...*talostest.Node) {
	f.t.Helper()

	for _, n := range nodes {
		// Equal would print the secrets.
		assert.True(f.t, observe.Unmarked(n.Config()) == f.config(f.roles[n], patch), "node %s should run the config with %q", n.Address(), patch)
	}
}

func sum(count func(*talostest.Node) int, nodes ...*talostest.Node) (total int) {
	for _, n := range nodes {
		total += count(n)
	}

	return total
}

func calls(method string, nodes ...*talostest.Node) int {
	return sum(func(n *talostest.Node) int { return n.Calls(method) }, nodes...)
}

func reboots(nodes ...*talostest.Node) int { return sum((*talostest.Node).Reboots, nodes...) }

func outcomes(of ...rollout.Outcome) []rollout.Outcome { return of }

// background runs a call that blocks, and gives its error on the channel.
func background(call func() error) <-chan error {
	result := make(chan error, 1)

	go func() { result <- call() }()

	return result
}

func (f *fixture) await(what string, condition func() bool) {
	f.t.Helper()
	require.Eventually(f.t, condition, patience, tick, what)
}
