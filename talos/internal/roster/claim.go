package roster

import (
	"fmt"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
)

// Fate is what a resource wants of a machine.
type Fate int

// The fates.
const (
	Used      Fate = iota // it is rebooted or upgraded, which says nothing of whether it stays
	Kept                  // it is to hold a config
	Wiped                 // it is to be reset, unless one of its owner's unknown addresses leads to it
	Bootstrap             // its cluster is to live on, as a talos_bootstrap stays
)

// Ticket stands for a planned resource.
type Ticket int

// Claim is what one resource wants of one machine. Its node and endpoint are zero while they are unknown.
// Other provider aliases get it as JSON.
type Claim struct {
	observe.Machine
	Owner    Ticket `json:"-"`
	Resource string // the owner among all aliases
	Name     string // of the owner, for messages
	Cluster  string // "" while the credentials are unknown
	Role     machineconfig.Role
	Fate     Fate

	// Config and its Digest are those to keep, or "" while they are unknown.
	Config, Digest string `json:"-"`
	// Hostname and Addresses are those of that config, which no other machine may have.
	Hostname  string   `json:"-"`
	Addresses []string `json:"-"`

	New           bool // it is not in state yet
	WasConfigured bool // an earlier run saw it with its config
	Pending       bool // its config will, or may, be sent
	Installs      bool // it is to get a first config

	Replaced    bool // it is wiped because its resource is replaced
	Ordered     bool // its wipe waits for its owner's new control planes
	MayReset    bool // it is the old machine of a swap that may reset it
	EndsCluster bool // it is wiped with every other machine of its cluster
	Unasked     bool // it is a control plane to wipe, and did not tell its place in etcd
	// These are set on the wipe of a control plane whose etcd answered. Voters leaves out the dead ones that Size counts.
	MemberID uint64
	Voters   []uint64
	Size     int

	// Unwell is the machine as the refresh found it, if that may hold others back.
	Unwell *safety.Node `json:"-"`
	// Outlook is set if the rules permit its disruption, by what its apply can see.
	Outlook *Outlook `json:"-"`
}

// Outlook is what the rules are asked about one disruption.
type Outlook struct {
	Node   safety.Node
	Effect safety.Effect
	Facts  safety.Facts
}

// Verdict asks the rules, with more nodes in view.
func (o Outlook) Verdict(more ...safety.Node) safety.Verdict {
	more = xslices.Filter(more, func(n safety.Node) bool {
		return safety.SameMachine(n.Machine, o.Node.Machine) == safety.No
	})
	return safety.MayDisrupt(o.Node, o.Effect, o.Facts.With(more...))
}

// sameMachine allows for two clusters that use one private address behind different endpoints.
func (c *Claim) sameMachine(other *Claim) bool {
	return c.MayBe(other.Machine) && (c.mayShareCluster(other) || c.Target.Endpoint.Same(other.Target.Endpoint))
}

// mayBeApart holds for one address behind two endpoints, while it is not known whether they are of one cluster.
func (c *Claim) mayBeApart(other *Claim) bool {
	return c.NodeID == "" && (c.Cluster == "" || other.Cluster == "") && c.Target.Routed() && other.Target.Routed() && !c.Target.Endpoint.Same(other.Target.Endpoint)
}

func (c *Claim) mayShareCluster(other *Claim) bool {
	return c.Cluster == other.Cluster || c.Cluster == "" || other.Cluster == ""
}

// KeepsControlPlane reports whether it is a control plane that stays.
func (c *Claim) KeepsControlPlane() bool {
	return c.Fate == Kept && c.Role == machineconfig.ControlPlane
}

func (c *Claim) describe() string { return fmt.Sprintf("%s for %s", c.Name, c.Target) }
