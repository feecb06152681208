package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/rollout"
)

// Rotation is a phase of a CA rotation that the nodes are to enter.
type Rotation struct {
	// Trust is what the phase gives every node.
	Trust machineconfig.Trust
	// Before are credentials of the phase that it follows, and After its own.
	Before, After node.Credentials
	// Other, if set, are of the Talos CA that Before are not. They reach a node that is more than one phase away.
	Other node.Credentials
	// WayBack says how such a node is brought along, where the phase in between will not do.
	WayBack string
	// Begins is set if the phase is known to begin with this plan. Otherwise only nodes with a pending config are asked.
	Begins bool
	// Reversible is set if the phase harms no node that is left out of it, so that one which does not answer is no obstacle.
	Reversible bool
}

// Rotate has the plans that follow fail for a node of the cluster that is not ready for the phase. Those are all that
// take their config from the same source.
func (p *Planner) Rotate(rotation Rotation) {
	p.run.ClusterKey(rotation.Other) // It ties the two CAs together.
	cluster := p.run.ClusterKey(rotation.Before)

	p.mu.Lock()
	defer p.mu.Unlock()

	p.rotations[cluster] = rotation
}

// RotationOf gives the phase that is planned for the cluster of the credentials, if there is one.
func (p *Planner) RotationOf(credentials node.Credentials) (Rotation, bool) {
	cluster := p.run.ClusterKey(credentials)

	p.mu.Lock()
	defer p.mu.Unlock()

	rotation, planned := p.rotations[cluster]
	return rotation, planned
}

// checkRotation asks the node itself, since a run that was killed leaves state behind it. Once the apply has begun,
// nodes restart, and it is for each one's own step to refuse.
func (p *Planner) checkRotation(ctx context.Context, w Wanted) error {
	rotation, planned := p.RotationOf(w.Credentials)
	if !planned || !rotation.Begins && !w.Pending || w.Target.Endpoint.Host == "" || p.run.Applying() {
		return nil
	}

	read := func(credentials node.Credentials) (*machineconfig.Config, error) {
		return observe.Ask(ctx, observe.Machine{Target: w.Target, Credentials: credentials}, observe.ActiveConfig)
	}

	active, err := read(rotation.Before)
	if node.Is(err, node.ForeignCA, node.Refused) && rotation.Other.Cluster() != "" {
		if other, otherErr := read(rotation.Other); otherErr == nil {
			active, err = other, nil
		}
	}

	switch {
	case node.Is(err, node.Maintenance), err != nil && (w.New || w.Insecure || rotation.Reversible):
		return nil
	case err != nil:
		return node.Errorf(w.Target, "this phase of rotate_ca needs every node, and this one cannot be asked (%s)", node.Problem(err)).
			WithHint("bring it back; if it is gone for good, take it out of the HCL")
	}

	if err = rollout.CheckPhase(w.Target, active, rotation.Trust, rotation.WayBack); err != nil {
		return err
	}
	if _, err = read(rotation.After); err != nil {
		return node.Errorf(w.Target, "has the config of the last phase of rotate_ca, but does not work with the credentials of this one (%s)", node.Problem(err)).
			WithHint("reboot it, so that a control plane signs its certificate again")
	}
	return nil
}

// CheckCluster holds a phase against every node that Kubernetes, discovery or the caller knows, since a plan with
// -target has only some. It refuses if one would skip a phase. Otherwise doubt says why it may have missed one, and is
// "" only if all of them answered to the credentials of the phase.
func (p *Planner) CheckCluster(ctx context.Context, rotation Rotation, kubeconfigs []node.Kubeconfig, known []node.Target) (doubt string, err error) {
	var machines []*counted

	add := func(targets ...node.Target) {
		if len(targets) > 0 && !slices.ContainsFunc(targets, func(target node.Target) bool {
			return p.run.IsDead(target.Node) || slices.ContainsFunc(machines, func(m *counted) bool { return m.has(target.Node) })
		}) {
			machines = append(machines, &counted{targets: targets})
		}
	}

	for _, target := range known {
		add(target)
	}
	nodes, listErr := p.listNodes(ctx, kubeconfigs)
	for _, one := range nodes {
		add(xslices.Map(observe.ParseIPs(one.Addresses...), node.Direct)...)
	}
	parallel.Each(machines, func(m *counted) { m.ask(ctx, rotation, nil) })

	// A control plane knows more machines, and has a route to those on a private network.
	if i := slices.IndexFunc(machines, func(m *counted) bool { return m.config != nil && m.config.Role() == machineconfig.ControlPlane }); i >= 0 {
		gateway := machines[i].route
		peers, _ := observe.Get(ctx, gateway, (*node.Client).Peers)

		for _, peer := range peers {
			if add(xslices.Map(peer.Addresses, node.Direct)...); peer.NodeID != "" {
				listErr = nil // Discovery lists them too.
			}
		}
		parallel.Each(machines, func(m *counted) { m.ask(ctx, rotation, &gateway.Target) })
	}

	if listErr != nil {
		doubt = listErr.Error()
	}
	for _, m := range machines {
		if m.config != nil {
			err = errors.Join(err, rollout.CheckPhase(m.targets[0], m.config, rotation.Trust, rotation.WayBack))
		}
		if !m.inPhase {
			doubt = cmp.Or(doubt, fmt.Sprintf("node %s does not answer to the present credentials", m.targets[0]))
		}
	}
	return doubt, err
}

// listNodes tries each kubeconfig, as the API servers may be in any phase.
func (p *Planner) listNodes(ctx context.Context, kubeconfigs []node.Kubeconfig) (nodes []kube.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
	defer cancel()

	for _, kubeconfig := range kubeconfigs {
		var api *kube.Client
		if api, err = p.run.Kubernetes(kubeconfig); err == nil {
			nodes, err = api.Nodes(ctx)
			api.Close()
		}
		if len(nodes) > 0 {
			return nodes, nil
		}
	}
	return nil, cmp.Or(err, errors.New("no node is registered in Kubernetes"))
}

// counted is one machine of CheckCluster. Its config is nil until it answers, by that route.
type counted struct {
	targets []node.Target
	config  *machineconfig.Config
	route   observe.Machine
	inPhase bool // it answered to the credentials of the phase
}

func (m *counted) has(address node.Address) bool {
	return slices.ContainsFunc(m.targets, func(target node.Target) bool { return target.Node.Same(address) })
}

// ask tries the credentials of every phase, also through the gateway if there is one.
func (m *counted) ask(ctx context.Context, rotation Rotation, gateway *node.Target) {
	if m.config != nil {
		return
	}

	targets := m.targets
	if gateway != nil {
		targets = slices.Concat(targets, xslices.Map(targets, func(target node.Target) node.Target { return gateway.Peer(target.Node) }))
	}

	answers := parallel.Map([]node.Credentials{rotation.After, rotation.Before, rotation.Other}, func(credentials node.Credentials) counted {
		anyone := observe.Machine{Credentials: credentials}
		answer, _ := observe.AskAny(ctx, xslices.Map(targets, anyone.At), func(ctx context.Context, client *node.Client) (counted, error) {
			config, err := observe.ActiveConfig(ctx, client)
			return counted{config: config, route: anyone.At(client.Target())}, err
		})
		return answer
	})
	if i := slices.IndexFunc(answers, func(answer counted) bool { return answer.config != nil }); i >= 0 {
		m.config, m.route, m.inPhase = answers[i].config, answers[i].route, i == 0
	}
}
