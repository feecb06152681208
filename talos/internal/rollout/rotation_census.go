package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// CheckCluster holds a phase against every node that Kubernetes, discovery or the caller knows, since a plan with
// -target has only some. It refuses if one would skip a phase. Otherwise doubt says why it may have missed one, and is
// "" only if all of them answered to the credentials of the phase.
func (c *Coordinator) CheckCluster(ctx context.Context, rotation Rotation, kubeconfigs []node.Kubeconfig, known []node.Target) (doubt string, err error) {
	census := census{rotation: rotation, dead: &c.dead}
	for _, target := range known {
		census.add(target)
	}

	nodes, listErr := c.listNodes(ctx, kubeconfigs)
	for _, one := range nodes {
		census.add(directly(ipsOf(one))...)
	}

	census.ask(ctx, nil)

	// A control plane knows more machines, and has a way to those on a private network.
	if i := slices.IndexFunc(census.machines, (*counted).isControlPlane); i >= 0 {
		gateway := census.machines[i].way
		peers, _ := visit(ctx, gateway, func(ctx context.Context, c *node.Client) ([]node.Peer, error) { return c.Peers(ctx) })

		for _, peer := range peers {
			census.add(directly(peer.Addresses)...)

			if peer.NodeID != "" {
				listErr = nil // Discovery lists them too.
			}
		}

		census.ask(ctx, &gateway.Target)
	}

	if listErr != nil {
		doubt = listErr.Error()
	}

	for _, m := range census.machines {
		if m.config != nil {
			err = errors.Join(err, rotation.checkPhase(m.targets[0], m.config))
		}

		if !m.follows {
			doubt = cmp.Or(doubt, fmt.Sprintf("node %s does not answer to the present credentials", m.targets[0]))
		}
	}

	return doubt, err
}

// listNodes tries each kubeconfig, as the API servers may be in any phase.
func (c *Coordinator) listNodes(ctx context.Context, kubeconfigs []node.Kubeconfig) (nodes []kube.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	for _, kubeconfig := range kubeconfigs {
		var api *kube.Client

		if api, err = kube.New(kubeConfig(kubeconfig, c.kubernetesEndpoint)); err == nil {
			nodes, err = api.Nodes(ctx)
			api.Close()
		}

		if len(nodes) > 0 {
			return nodes, nil
		}
	}

	return nil, cmp.Or(err, errors.New("no node is registered in Kubernetes"))
}

func ipsOf(one kube.Node) (addresses []node.Address) {
	for _, text := range one.Addresses {
		if ip, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, node.Address{Host: ip.String()})
		}
	}

	return addresses
}

func directly(addresses []node.Address) (targets []node.Target) {
	for _, address := range addresses {
		targets = append(targets, node.Direct(address))
	}

	return targets
}

// census is the machines of one CheckCluster.
type census struct {
	rotation Rotation
	dead     *deadNodes
	machines []*counted
}

// counted is one machine. Its config is nil until it answers, by that way.
type counted struct {
	targets []node.Target
	config  *machineconfig.Config
	way     Member
	follows bool // it answered to the credentials of the phase
}

func (m *counted) isControlPlane() bool {
	return m.config != nil && m.config.Role() == machineconfig.ControlPlane
}

// add takes the addresses of one machine, unless it is dead or counted already.
func (c *census) add(targets ...node.Target) {
	for _, target := range targets {
		has := func(m *counted) bool {
			return slices.ContainsFunc(m.targets, func(known node.Target) bool { return known.Node.Same(target.Node) })
		}

		if c.dead.lists(target.Node) || slices.ContainsFunc(c.machines, has) {
			return
		}
	}

	if len(targets) > 0 {
		c.machines = append(c.machines, &counted{targets: targets})
	}
}

// ask visits those that have not answered, also through the gateway if there is one.
func (c *census) ask(ctx context.Context, gateway *node.Target) {
	credentials := []node.Credentials{c.rotation.After, c.rotation.Before, c.rotation.Other}

	inParallel(filter(c.machines, func(m *counted) bool { return m.config == nil }), func(_ int, m *counted) {
		answers := make([]counted, len(credentials))

		inParallel(credentials, func(i int, credentials node.Credentials) {
			var ways []Member

			for _, target := range m.targets {
				ways = append(ways, Member{Target: target, Credentials: credentials})
				if gateway != nil {
					ways = append(ways, Member{Target: gateway.Peer(target.Node), Credentials: credentials})
				}
			}

			answers[i], _ = visitAny(ctx, ways, func(ctx context.Context, client *node.Client) (counted, error) {
				config, err := readActiveAgain(ctx, client)

				return counted{m.targets, config, Member{Target: client.Target(), Credentials: credentials}, i == 0}, err
			})
		})

		if i := slices.IndexFunc(answers, func(answer counted) bool { return answer.config != nil }); i >= 0 {
			*m = answers[i]
		}
	})
}
