package talostest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

	for _, registered := range h.registered() {
		h.expect(expectedNode{registered.address}, registered.controlPlane)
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
			return cmp.Or(unless(n.apiServerReady(), "kube-apiserver is not ready"), unless(n.unreadyPod() == "", n.unreadyPod()+" is not ready"))
		})},
		{"all k8s nodes to report ready", needingCNI(func() error {
			return h.noNodeIs("ready", func(n nodeObject) bool { return !n.ready })
		})},
		{"kube-proxy to report ready", h.kubernetesAnswers},
		{"coredns to report ready", needingCNI(h.kubernetesAnswers)},
		{"all k8s nodes to report schedulable", func() error {
			return h.noNodeIs("schedulable", func(n nodeObject) bool { return n.cordoned })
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

// nodeObject is what the checks read of a Node.
type nodeObject struct {
	name                          string
	address                       netip.Addr
	controlPlane, ready, cordoned bool
}

// registered returns the Node objects. One outlives its machine and its name until someone deletes it,
// and is Ready only while a kubelet says so.
func (h *healthRun) registered() (nodes []nodeObject) {
	nw, cluster := h.node.network, h.node.member.cluster
	kubelets := map[string]registration{}

	for _, n := range nw.nodes {
		if r := n.registration; r.cluster == cluster && r.stored() != nil {
			kubelets[r.name] = r
		}
	}

	for _, key := range slices.Sorted(maps.Keys(cluster.objects.items)) {
		name, isNode := strings.CutPrefix(key, "/api/v1/nodes/")
		kubelet, hasKubelet := kubelets[name]

		// The model does not hear of what a real API server deletes.
		if !isNode || !hasKubelet && nw.options.realKubernetes {
			continue
		}

		item := cluster.objects.items[key]
		spec, _ := item["spec"].(object)
		status, _ := item["status"].(object)
		n := nodeObject{name: name, controlPlane: kubelet.controlPlane, ready: kubelet.ready, cordoned: spec["unschedulable"] == true}

		if addresses, _ := status["addresses"].([]any); len(addresses) > 0 {
			first, _ := addresses[0].(object)
			n.address, _ = netip.ParseAddr(stringAt(first, "address")) // One that a test wrote may have none.
		}

		nodes = append(nodes, n)
	}

	return nodes
}

func (h *healthRun) nodesAreRegistered() error {
	if err := h.kubernetesAnswers(); err != nil {
		return err
	}

	var unmatched []netip.Addr

	for _, n := range h.registered() {
		unmatched = append(unmatched, n.address)
	}

	for _, expected := range h.all {
		i := slices.IndexFunc(unmatched, func(address netip.Addr) bool { return slices.Contains(expected, address) })
		if i < 0 {
			return fmt.Errorf("can't find expected node with IPs %q", []netip.Addr(expected))
		}

		unmatched = slices.Delete(unmatched, i, i+1)
	}

	return unless(len(unmatched) == 0, fmt.Sprintf("unexpected nodes with IPs %q", unmatched))
}

func (h *healthRun) noNodeIs(wanted string, failing func(nodeObject) bool) error {
	if err := h.kubernetesAnswers(); err != nil {
		return err
	}

	var names []string

	for _, n := range h.registered() {
		if failing(n) {
			names = append(names, n.name)
		}
	}

	return unless(len(names) == 0, fmt.Sprintf("some nodes are not %s: %v", wanted, names))
}
