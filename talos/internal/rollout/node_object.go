package rollout

import (
	"context"
	"errors"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
)

// deleteNodesAt waits only for a load balancer to drop a control plane: Kubernetes need not be up, or in reach.
func (j *job) deleteNodesAt(ctx context.Context, api *kubernetes, matches func(kube.Node) bool) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout+j.pace.Silence)
	defer cancel()

	return api.DeleteNodes(ctx, matches)
}

// nodeObject is the Node of a machine that is about to be wiped, and the way to delete it afterwards.
type nodeObject struct {
	name string // "" if there is none
	api  *kubernetes
	err  error // why Kubernetes cannot be asked
}

// findNodeObject asks while the machine still can say its name, and the way to a kubeconfig.
func (r *removal) findNodeObject(ctx context.Context) (o nodeObject) {
	brief, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	o.name, _ = r.client.KubernetesName(brief) // Without a name it has not registered.
	if o.name == "" {
		return o
	}

	o.api, o.err = r.dialKubernetes(brief, r.client)
	if o.err != nil {
		return o
	}

	// Before bootstrap there are no Nodes. A control plane that never joined has one all the same, so the others are asked too.
	issuer := Member{Target: o.api.issuer, Credentials: r.Credentials}

	if hasData, err := visit(brief, issuer, hasEtcdData); err == nil && !hasData {
		if _, err = r.dead.findSurvivor(ctx, r.controlPlaneWays(append(r.controlPlanes(), issuer))); errors.Is(err, errNoEtcd) {
			o.name = ""

			return o
		}
	}

	brief, cancel = context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	_, o.err = o.api.Nodes(brief)

	return o
}

func (o nodeObject) close() {
	if o.api != nil {
		o.api.Close()
	}
}

// deleteNodeObject goes by the addresses too, since the machine's successor may have registered under its name.
func (r *removal) deleteNodeObject(ctx context.Context, o nodeObject) {
	if o.name == "" {
		return
	}

	if o.err == nil {
		o.err = r.deleteNodesAt(ctx, o.api, func(n kube.Node) bool { return n.Name == o.name && overlap(n.Addresses, r.addresses) })
	}

	if o.err != nil {
		r.warnf("its Kubernetes Node may remain (%s); if the cluster lives on, run `kubectl delete node %s`", node.Problem(o.err), o.name)
	}
}

// warnOfRename names the Node that a new hostname leaves behind. It may hold labels and volumes, so it is not deleted.
func (u *update) warnOfRename(ctx context.Context, s *step) {
	if s.active.Hostname() == s.next.Hostname() {
		return
	}

	if name, _ := u.client.KubernetesName(ctx); name != "" && shortName(name) != shortName(s.next.Hostname()) {
		u.warnf("gets another hostname, which leaves its Kubernetes Node %s behind\n"+
			"The cluster is not healthy while that Node exists. Once the new one is ready, run `kubectl delete node %[1]s`.", name)
	}
}
