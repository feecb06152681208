package talostest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc"
)

const healthPollInterval = 50 * time.Millisecond

var errSkipCheck = errors.New("SKIP")

type clusterService struct {
	cluster.UnimplementedClusterServiceServer
}

// healthRun is one HealthCheck call.
type healthRun struct {
	*call

	controlPlanes, all []expectedNode
}

// expectedNode is a node's known addresses. It is dialled at the first.
type expectedNode []netip.Addr

func (e expectedNode) String() string { return e[0].String() }

type healthCheck struct {
	name string
	run  func() error
}

func (clusterService) HealthCheck(request *cluster.HealthCheckRequest, stream grpc.ServerStreamingServer[cluster.HealthCheckProgress]) error {
	h := &healthRun{call: callOf(stream.Context())}

	if _, err := h.controlPlaneConfig("cluster health check"); err != nil {
		return err
	}

	if err := h.inspect(func() error { return h.findNodes(request.GetClusterInfo()) }); err != nil {
		return err
	}

	// An unset timeout is zero, and ends the run at once.
	ctx, cancel := context.WithTimeout(stream.Context(), request.GetWaitTimeout().AsDuration())
	defer cancel()

	var last string

	say := func(line string) {
		if line != last {
			last = line
			_ = stream.Send(&cluster.HealthCheckProgress{Message: line}) // a lost client ends ctx
		}
	}

	say(fmt.Sprintf("discovered nodes: %q", h.all))

	for _, check := range h.checks() {
		if err := h.wait(ctx, check, func(state string) { say(strings.TrimSpace("waiting for " + check.name + ": " + state)) }); err != nil {
			return err
		}
	}

	return nil
}

func (h *healthRun) wait(ctx context.Context, check healthCheck, say func(state string)) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	say("...")

	for {
		err := h.inspect(check.run)
		if err == nil {
			say("OK")

			return nil
		}

		if say(err.Error()); errors.Is(err, errSkipCheck) {
			return nil
		}

		if err = sleep(ctx, healthPollInterval); err != nil {
			return err
		}
	}
}

func (h *healthRun) findNodes(info *cluster.ClusterInfo) error {
	for i, text := range slices.Concat(info.GetControlPlaneNodes(), info.GetWorkerNodes()) {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return err
		}

		h.expect(expectedNode{address}, i < len(info.GetControlPlaneNodes()))
	}

	if len(h.all) > 0 {
		return nil
	}

	for _, peer := range h.node.discovered() {
		h.expect(peer.addresses(), peer.controlPlane())
	}

	if len(h.all) > 0 {
		return nil
	}

	if err := h.kubernetesAnswers(); err != nil {
		return err
	}

	for _, peer := range h.registered() {
		h.expect(expectedNode{peer.registration.address}, peer.registration.controlPlane)
	}

	return nil
}

func (h *healthRun) expect(addresses expectedNode, controlPlane bool) {
	h.all = append(h.all, addresses)

	if controlPlane {
		h.controlPlanes = append(h.controlPlanes, addresses)
	}
}

func (h *healthRun) checks() []healthCheck {
	onAll := func(check func(*Node) error) func() error { return func() error { return h.onEach(h.all, check) } }
	onControlPlanes := func(check func(*Node) error) func() error {
		return func() error { return h.onEach(h.controlPlanes, check) }
	}
	answers := onAll(func(*Node) error { return nil })

	needingCNI := func(check func() error) func() error {
		return func() error {
			if h.node.active.withoutCNI && h.release.since(13) {
				return errSkipCheck
			}

			return check()
		}
	}

	return []healthCheck{
		{"etcd to be healthy", onControlPlanes(serviceIsHealthy("etcd"))},
		{"etcd members to be consistent across nodes", onControlPlanes(func(n *Node) error {
			return unless(n.member != nil && h.node.member != nil && n.member.cluster == h.node.member.cluster, "etcd members differ")
		})},
		{"etcd members to be control plane nodes", h.membersAreControlPlanes},
		{"apid to be ready", answers},
		{"all nodes memory sizes", answers},
		{"all nodes disk sizes", answers},
		{"no diagnostics", answers},
		{"kubelet to be healthy", onAll(serviceIsHealthy("kubelet"))},
		{"all nodes to finish boot sequence", onAll(func(n *Node) error {
			return unless(n.stage() == runtime.MachineStageRunning, "stage is "+n.stage().String())
		})},
		{"all k8s nodes to report", h.nodesAreRegistered},
		{"all control plane static pods to be running", onControlPlanes(func(n *Node) error {
			return unless(n.boot.pods.exist(), "missing static pods")
		})},
		{"all control plane components to be ready", onControlPlanes(func(n *Node) error {
			return unless(n.apiServerReady(), "kube-apiserver is not ready")
		})},
		{"all k8s nodes to report ready", needingCNI(func() error {
			return h.noNodeIs("ready", func(n *Node) bool { return !n.registration.ready })
		})},
		{"kube-proxy to report ready", h.kubernetesAnswers},
		{"coredns to report ready", needingCNI(h.kubernetesAnswers)},
		{"all k8s nodes to report schedulable", func() error {
			return h.noNodeIs("schedulable", func(n *Node) bool {
				spec, _ := n.registration.stored()["spec"].(object)

				return spec["unschedulable"] == true
			})
		}},
	}
}

func unless(holds bool, problem string) error {
	if holds {
		return nil
	}

	return errors.New(problem)
}

func serviceIsHealthy(id string) func(*Node) error {
	return func(n *Node) error {
		for _, s := range n.services() {
			if s.id == id && s.state != serviceRunning {
				return fmt.Errorf("service %q not in expected state %q: current state [%s] %s", id, serviceRunning, s.state, s.message)
			} else if s.id == id {
				return unless(s.healthy, "service is not healthy: "+id)
			}
		}

		return fmt.Errorf("service %q not found", id)
	}
}

// onEach checks nodes through their API, and reports in the form of Talos's multi-errors.
func (h *healthRun) onEach(nodes []expectedNode, check func(*Node) error) error {
	var problems []error

	for _, expected := range nodes {
		reached, err := h.node.reach(expected.String())

		switch {
		case err != nil:
		case reached.node.silent():
			err = context.DeadlineExceeded
		default:
			err = check(reached.node)
		}

		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", expected, err))
		}
	}

	return errorList(problems...)
}

func (h *healthRun) membersAreControlPlanes() error {
	cluster := h.node.knownCluster()
	if cluster == nil {
		return errNoLeader
	}

	var members []netip.Addr

	for _, member := range cluster.members {
		members = append(members, member.address)
	}

	if expected := slices.Concat(h.controlPlanes...); len(without(members, expected)) > 0 {
		return fmt.Errorf("etcd member ips %q are not subset of control plane node ips %q", members, []netip.Addr(expected))
	}

	return nil
}

func without(all, excluded []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(all), func(address netip.Addr) bool { return slices.Contains(excluded, address) })
}

// kubernetesAnswers needs admin, as the checks fetch a kubeconfig with the caller's roles.
func (h *healthRun) kubernetesAnswers() error {
	if !h.roles.Includes(role.Admin) {
		return errNotAuthorized
	}

	own := h.node.member

	return unless(own != nil && own.cluster.find(func(m *etcdMember) bool { return m.node != nil && m.node.apiServerReady() }) != nil,
		"the Kubernetes API does not answer")
}

// registered returns the nodes that have a Node object, which outlives a reset until someone deletes it.
func (h *healthRun) registered() []*Node {
	return slices.DeleteFunc(slices.Clone(h.node.network.nodes), func(n *Node) bool {
		return n.registration.cluster != h.node.member.cluster || n.registration.stored() == nil
	})
}

func (h *healthRun) nodesAreRegistered() error {
	if err := h.kubernetesAnswers(); err != nil {
		return err
	}

	var unmatched []netip.Addr

	for _, n := range h.registered() {
		unmatched = append(unmatched, n.registration.address)
	}

	for _, expected := range h.all {
		rest := without(unmatched, expected)
		if len(rest) == len(unmatched) {
			return fmt.Errorf("can't find expected node with IPs %q", []netip.Addr(expected))
		}

		unmatched = rest
	}

	return unless(len(unmatched) == 0, fmt.Sprintf("unexpected nodes with IPs %q", unmatched))
}

func (h *healthRun) noNodeIs(wanted string, failing func(*Node) bool) error {
	if err := h.kubernetesAnswers(); err != nil {
		return err
	}

	var names []string

	for _, n := range h.registered() {
		if failing(n) {
			names = append(names, n.registration.name)
		}
	}

	return unless(len(names) == 0, fmt.Sprintf("some nodes are not %s: %v", wanted, names))
}
