package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/node"
)

// answerTimeout is how long a node gets where nobody waits for it: in a refresh, in a plan, and as a peer.
const answerTimeout = 5 * time.Second

// Member is a node and the means to reach it.
type Member struct {
	Target       node.Target
	Credentials  node.Credentials
	Fingerprints []string // that it may show in maintenance mode; none accepts any
	// Maintenance is where it waits without a config, if that is not its own address.
	Maintenance node.Address
	// NodeID is the machine that is meant, or "" for whichever answers.
	NodeID string
	// Hardware is the machine that is meant while it is blank, or zero for whichever answers.
	Hardware node.Hardware
}

// key names the machine in the ledger.
func (m Member) key() string { return cmp.Or(m.NodeID, m.Target.String()) }

// peer is another node of the cluster, reached through the member's endpoint.
func (m Member) peer(address node.Address) Member {
	return Member{Target: m.Target.Peer(address), Credentials: m.Credentials}
}

// peers are several addresses, each reached through the member's endpoint.
func (m Member) peers(addresses []node.Address) []Member {
	ways := make([]Member, len(addresses))
	for i, address := range addresses {
		ways[i] = m.peer(address)
	}

	return ways
}

// direct is the same node without its endpoint.
func (m Member) direct() Member {
	m.Target = node.Direct(m.Target.Node)

	return m
}

// visit puts a short question to the member, on a connection of its own.
func visit[T any](ctx context.Context, member Member, question func(context.Context, *node.Client) (T, error)) (T, error) {
	return node.Visit(ctx, member.Target, member.Credentials, answerTimeout, question)
}

// visitAny visits all the addresses of one machine at once, and gives the first answer, or else the first's error.
func visitAny[T any](ctx context.Context, ways []Member, question func(context.Context, *node.Client) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers, errs := make([]T, len(ways)), make([]error, len(ways))

	inParallel(ways, func(i int, way Member) {
		answers[i], errs[i] = visit(ctx, way, question)
		if errs[i] == nil {
			cancel()
		}
	})

	var none T

	switch i := slices.Index(errs, nil); {
	case i >= 0:
		return answers[i], nil
	case len(ways) == 0:
		return none, errors.New("has no address")
	default:
		return none, errs[0]
	}
}

// Describe names a node in a message, also in a plan that does not know its address.
func Describe(target node.Target) string {
	if (target.Node == node.Address{}) {
		return "a node whose address is known only after apply"
	}

	return "node " + target.String()
}
