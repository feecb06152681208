package rollout

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// fate is what a resource wants of a machine.
type fate int

const (
	used   fate = iota // it is rebooted or upgraded, which says nothing of whether it stays
	kept               // it is to hold a config
	wiped              // it is to be reset, unless one of its owner's unknown addresses leads to it
	wanted             // its cluster is to live on, as a talos_bootstrap stays
)

// claim is one resource's word on one machine. Its node and endpoint are zero while they are unknown.
type claim struct {
	Member
	owner    Ticket
	resource string // the owner among all aliases
	name     string // of the owner, for messages
	cluster  string // "" while the credentials are unknown
	role     machineconfig.Role
	fate     fate

	config string // to keep; "" while it is unknown
	digest string // of that config
	isNew  bool   // it is not in state yet
	// wasConfigured is set if an earlier run saw it with its config.
	wasConfigured bool
	installs      bool // it is to get a first config
	change        *Impact
	failure       *Failure

	// deliberate marks the wipe of a replacement, and ordered one that waits for its owner's new control planes.
	deliberate, ordered bool
	mayReset            bool // it is the wipe of a swap that has its proofs
	unasked             bool // it is the wipe of a control plane that did not tell its place in etcd
	// memberID and voters are set on the wipe of a control plane whose etcd answered.
	memberID uint64
	voters   []uint64
}

func (c *claim) located() bool { return c.Target.Node != node.Address{} }

// is goes by node IDs where both are known, since an address only says where to look.
func (c *claim) is(other Member) bool {
	if c.NodeID != "" && other.NodeID != "" {
		return c.NodeID == other.NodeID
	}

	return c.located() && c.Target.Node.Same(other.Target.Node)
}

func (c *claim) sameMachine(other *claim) bool {
	// Two clusters can use one private address behind different endpoints.
	apart := !c.mayShareCluster(other) && !c.Target.Endpoint.Same(other.Target.Endpoint)

	return c.is(other.Member) && !apart
}

// mayBeApart holds for one address behind two endpoints, while it is not known whether they are of one cluster.
func (c *claim) mayBeApart(other *claim) bool {
	return c.NodeID == "" && (c.cluster == "" || other.cluster == "") && c.Target.Routed() && other.Target.Routed() && !c.Target.Endpoint.Same(other.Target.Endpoint)
}

func (c *claim) mayShareCluster(other *claim) bool {
	return c.cluster == other.cluster || c.cluster == "" || other.cluster == ""
}

// roster is what this run wants of each machine. Resources add to it as they are planned, in any order, and
// whichever completes a contradiction gets the error.
type roster struct {
	refreshed, applying atomic.Bool

	mu         sync.Mutex
	owners     Ticket
	claims     []*claim
	holds      map[Ticket][]Removal // by owner
	bootstraps []BootstrapRequest
	// unplanned are the resets of resources that were refreshed and not planned since.
	unplanned []Removal
	// keys and unplannedKeys are the like of holds and unplanned.
	keys          map[Ticket]Keys
	unplannedKeys []heldKey
}

func (r *roster) newOwner() Ticket {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.owners++

	return r.owners
}

// in gives a cluster's claims whose address is known.
func (r *roster) in(cluster string) []*claim {
	r.mu.Lock()
	defer r.mu.Unlock()

	return filter(r.claims, func(c *claim) bool { return c.cluster == cluster && c.located() })
}

// keptControlPlanes gives the addresses of a cluster's control planes that this run has planned to keep.
func (r *roster) keptControlPlanes(cluster string) (addresses []node.Address) {
	for _, c := range r.in(cluster) {
		if c.fate == kept && c.role == machineconfig.ControlPlane {
			addresses = append(addresses, c.Target.Node)
		}
	}

	return addresses
}

// addBootstrap enters a bootstrap, and gives the claims that came before it.
func (r *roster) addBootstrap(request BootstrapRequest) []*claim {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.bootstraps = append(r.bootstraps, request)

	return slices.Clone(r.claims)
}

func (r *roster) plannedBootstraps() []BootstrapRequest {
	r.mu.Lock()
	defer r.mu.Unlock()

	return slices.Clone(r.bootstraps)
}

// add enters one resource's claims, and gives the contradictions that they complete.
func (r *roster) add(claims []*claim) error {
	r.mu.Lock()
	defer r.mu.Unlock()

	var errs []error

	for _, c := range claims {
		for _, other := range r.claims {
			if err := errors.Join(contradiction(c, other), contradiction(other, c)); err != nil {
				errs = append(errs, err)

				break
			}
		}

		r.claims = append(r.claims, c)
	}

	if len(errs) > 0 {
		return errors.Join(errs...)
	}

	for _, c := range claims {
		if err := checkLastCopy(r.claims, c.cluster); err != nil {
			return err
		}
	}

	return nil
}

const movedExample = "moved {\n  from = talos_apply_config.NAME[\"OLD\"]\n  to   = talos_apply_config.NAME[\"NEW\"]\n}"

func contradiction(a, b *claim) error {
	same := a.sameMachine(b)

	switch {
	case a.failure.overlaps(b.change) && a.cluster == b.cluster && !same:
		return errHeldBack(b.Target, a.Target)
	case b.fate != kept:
		return nil
	case a.fate == kept && same && a.digest != "" && a.digest < b.digest:
		return fmt.Errorf("node %s: two resources give this machine different configs\n"+
			"One is %s, and the other is %s. Remove one, or merge their patches", b.Target, a.describe(), b.describe())
	case a.fate == kept && same && a.owner != b.owner && a.isNew && (!b.isNew || a.owner < b.owner) && (a.digest == "" || b.digest == "") && !a.mayBeApart(b):
		return fmt.Errorf("node %s: two resources name this machine, with configs that are known only after apply\n"+
			"One is %s, and the other is %s. Remove one, or correct its address", b.Target, a.describe(), b.describe())
	case a.installs && b.installs && !same && a.Maintenance.Host != "" && a.Maintenance.Same(b.Maintenance) && a.Target.String() < b.Target.String():
		return fmt.Errorf("nodes %s and %s have the same maintenance_address, %s; give each its own", a.Target, b.Target, a.Maintenance)
	case a.fate == wiped && a.owner != b.owner:
		return wipesKept(a, b)
	default:
		return nil
	}
}

// wipesKept holds the wipe a against the keep b of another resource.
func wipesKept(a, b *claim) error {
	switch {
	case a.sameMachine(b):
		return fmt.Errorf("node %s: this plan would wipe a machine that it also keeps\n"+
			"It is reset by %s, and kept by %s. If a resource was renamed or its key changed, say so:\n\n%s\n\n"+
			"Otherwise take two steps: first apply reset_on_destroy = false on the old one, then make this edit. "+
			"To wipe it on purpose, apply the removal alone first. If a create_before_destroy failed halfway, "+
			"run `terraform state rm` on the resource", a.Target, a.describe(), b.describe(), movedExample)
	case !b.located() && a.mayShareCluster(b) && (b.role == "" || a.role == b.role) && (b.isNew || !a.deliberate):
		return fmt.Errorf("node %s: this plan may wipe a machine that it also keeps\n"+
			"It is reset by %s, while the address of %s is known only after apply and may lead to the same machine. "+
			"If a resource was renamed, add a moved block. Otherwise take two steps: first apply what makes that address, "+
			"with -target, then the rest", a.Target, a.describe(), b.name)
	default:
		return nil
	}
}

func (c *claim) describe() string { return fmt.Sprintf("%s for %s", c.name, c.Target) }
