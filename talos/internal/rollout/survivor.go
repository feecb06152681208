package rollout

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"terraform-provider-talos/talos/internal/node"
)

var (
	errNoEtcd   = errors.New("no control plane with etcd data answers")
	errNoQuorum = errors.New("etcd has no quorum")
)

// survivor is a control plane whose etcd has quorum, and what it knows of its cluster.
type survivor struct {
	Member
	members    []node.EtcdMember
	discovered []node.Peer
}

// findSurvivor asks the control planes, and then those that they have discovered. Its errors are errNoEtcd and errNoQuorum.
func (d *deadNodes) findSurvivor(ctx context.Context, ways []Member) (survivor, error) {
	var (
		mu         sync.Mutex
		discovered []Member
		hasData    atomic.Bool
	)

	discover := func(entry Member, peers []node.Peer) {
		mu.Lock()
		defer mu.Unlock()

		for _, peer := range filter(peers, func(peer node.Peer) bool { return peer.ControlPlane && !d.lists(peer.Addresses...) }) {
			discovered = append(discovered, entry.peers(peer.Addresses)...)
		}
	}

	ask := func(ways []Member) (survivor, error) {
		alive := filter(andDirectly(ways), func(way Member) bool { return !d.lists(way.Target.Node, way.Target.Endpoint) })

		return visitAny(ctx, alive, func(ctx context.Context, c *node.Client) (s survivor, err error) {
			s.Member = Member{Target: c.Target(), Credentials: ways[0].Credentials}

			s.discovered, err = c.Peers(ctx)
			if err != nil {
				return s, err
			}

			if has, _ := c.HasEtcdData(ctx); !has {
				discover(s.Member, s.discovered)

				return s, errNoEtcd
			}

			hasData.Store(true)
			s.members, err = c.EtcdMembers(ctx)

			return s, err
		})
	}

	s, err := ask(ways)
	if err != nil {
		s, err = ask(slices.Clone(discovered))
	}

	switch {
	case err == nil:
		return s, nil
	case hasData.Load():
		return s, errNoQuorum
	default:
		return s, errNoEtcd
	}
}
