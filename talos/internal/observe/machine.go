// Package observe reads machines, etcd and Kubernetes, and turns what it sees into the facts that safety judges.
// It changes nothing.
package observe

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/safety"
)

const (
	// AnswerTimeout is how long a node gets where nobody waits for it: in a refresh, in a plan, and as a peer.
	AnswerTimeout = 5 * time.Second
	// headStart is how long the first route to a machine is tried alone, which spares most second connections.
	headStart = 250 * time.Millisecond
)

// Machine is a node and the means to reach it.
type Machine struct {
	Target       node.Target
	Credentials  node.Credentials `json:"-"`
	Fingerprints []string         // that it may show in maintenance mode; none accepts any
	// Maintenance is where it waits without a config, if that is not its own address.
	Maintenance node.Address
	// NodeID is the machine that is meant, or "" for whichever answers.
	NodeID string
	// Hardware is the machine that is meant while it is blank, or zero for whichever answers.
	Hardware node.Hardware
	// Image is the installer that it is to run, or zero if the resource does not say.
	Image node.Image
}

// Located reports whether its address is known, which in a plan it need not be.
func (m Machine) Located() bool { return m.Target.Node.Host != "" }

// Identity is the machine for safety.SameMachine.
func (m Machine) Identity() safety.Machine {
	if !m.Located() {
		return safety.Machine{NodeID: m.NodeID}
	}
	return safety.Machine{NodeID: m.NodeID, Addresses: spell(m.Target.Node)}
}

// MayBe reports whether nothing shows the other to be another machine.
func (m Machine) MayBe(other Machine) bool {
	return safety.SameMachine(m.Identity(), other.Identity()) != safety.No
}

// HasID reports whether what answers at its address with this node ID can be the machine that is meant.
func (m Machine) HasID(nodeID string) bool { return m.MayBe(Machine{Target: m.Target, NodeID: nodeID}) }

// spell writes each address in one way, without the default port.
func spell(addresses ...node.Address) []string {
	return xslices.Map(addresses, func(address node.Address) string {
		if address.Same(node.Address{Host: address.Host}) {
			return address.Host
		}
		return address.String()
	})
}

// ParseIPs gives those of the texts that are IP addresses.
func ParseIPs(texts ...string) (addresses []node.Address) {
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, node.Address{Host: ip.String()})
		}
	}
	return addresses
}

// At is whichever machine of the same cluster the target leads to.
func (m Machine) At(target node.Target) Machine {
	return Machine{Target: target, Credentials: m.Credentials}
}

// Via gives a route to each address through the machine's endpoint.
func (m Machine) Via(addresses ...node.Address) []Machine {
	return xslices.Map(addresses, func(address node.Address) Machine { return m.At(m.Target.Peer(address)) })
}

// Direct is the same machine without its endpoint.
func (m Machine) Direct() Machine {
	m.Target = node.Direct(m.Target.Node)
	return m
}

// AndDirect adds the node's own address to each route that has an endpoint, which may be down or have no way there.
func AndDirect(routes ...Machine) (all []Machine) {
	for _, route := range slices.Concat(routes, xslices.Map(routes, Machine.Direct)) {
		if !slices.ContainsFunc(all, func(known Machine) bool { return known.Target == route.Target }) {
			all = append(all, route)
		}
	}
	return all
}

// Ask puts a short question to the machine, on a connection of its own.
func Ask[T any](ctx context.Context, m Machine, question func(context.Context, *node.Client) (T, error)) (T, error) {
	return node.Visit(ctx, m.Target, m.Credentials, AnswerTimeout, question)
}

// Get is Ask for a method of the client.
func Get[T any](ctx context.Context, m Machine, method func(*node.Client, context.Context) (T, error)) (T, error) {
	return Ask(ctx, m, func(ctx context.Context, c *node.Client) (T, error) { return method(c, ctx) })
}

// AskAny gives the first answer by any of the routes, or else the error of the first route.
func AskAny[T any](ctx context.Context, routes []Machine, question func(context.Context, *node.Client) (T, error)) (none T, _ error) {
	if len(routes) == 0 {
		return none, errors.New("without an address")
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	alone, startRest := context.WithTimeout(ctx, headStart)
	defer startRest()

	var answer atomic.Pointer[T]

	errs := parallel.Map(routes, func(route Machine) error {
		if route.Target != routes[0].Target {
			if <-alone.Done(); answer.Load() != nil {
				return nil
			}
		}
		defer startRest()

		value, err := Ask(ctx, route, question)
		if err == nil && answer.CompareAndSwap(nil, &value) {
			cancel()
		}
		return err
	})
	if answer.Load() == nil {
		return none, errs[0]
	}
	return *answer.Load(), nil
}

// NodeIDOf gives "" for a node that does not answer.
func NodeIDOf(ctx context.Context, m Machine) string {
	id, _ := Get(ctx, m, (*node.Client).Identity)
	return id
}

// Answers reports whether the very machine is up with its config.
func Answers(ctx context.Context, m Machine) bool {
	id, err := AskAny(ctx, AndDirect(m), func(ctx context.Context, c *node.Client) (string, error) { return c.Identity(ctx) })
	return err == nil && m.HasID(id)
}

// ActiveConfig reads and parses what the node runs. It tries twice, as a refused certificate can show as a broken connection.
func ActiveConfig(ctx context.Context, c *node.Client) (*machineconfig.Config, error) {
	text, err := c.ReadActiveConfig(ctx)
	if node.IsRetryable(err) && retry.Ended(ctx) == nil {
		text, err = c.ReadActiveConfig(ctx)
	}
	if err != nil {
		return nil, err
	}
	return ParseConfig(c.Target(), text)
}

// NextConfig reads and parses what the node will run after its next boot.
func NextConfig(ctx context.Context, c *node.Client) (*machineconfig.Config, error) {
	configs, err := c.Configs(ctx)
	if err != nil {
		return nil, err
	}
	return ParseConfig(c.Target(), cmp.Or(configs.Saved, configs.Active))
}

// ParseConfig reads a config that the node has sent.
func ParseConfig(target node.Target, text string) (*machineconfig.Config, error) {
	config, err := machineconfig.Parse(text)
	if err != nil {
		return nil, node.Errorf(target, "cannot read what it runs: %v", err)
	}
	return config, nil
}

// SameMeaning reports whether two configs have the same values.
func SameMeaning(a, b string) bool {
	if a == b {
		return true
	}
	first, firstErr := machineconfig.Parse(a)
	second, secondErr := machineconfig.Parse(b)
	return firstErr == nil && secondErr == nil && len(first.ChangedPaths(second)) == 0
}
