package safety

import "slices"

// Part is something of a node that can be down.
type Part int

// The parts, each before those that depend on it.
const (
	Talos Part = iota // its API answers, and it is not on its way down
	Etcd
	Kubelet
	APIServer
	ControllerManager
	Scheduler
	Readiness // of its Kubernetes Node
	parts
)

// Faults says what is wrong with each part that is down, in words that read well after "is".
type Faults [parts]string

// First gives the first part that is down, or "" for none.
func (f Faults) First() (Part, string) { return f.Beyond(Faults{}) }

// Beyond gives the first part that is down and was not before, or "" for none.
func (f Faults) Beyond(before Faults) (Part, string) {
	for part, fault := range f {
		if fault != "" && before[part] == "" {
			return Part(part), fault
		}
	}
	return 0, ""
}

// Seat is a node's place in etcd.
type Seat int

// The seats. A control plane that may be a voter counts as one.
const (
	NoSeat Seat = iota
	Learner
	Voter
)

// Node is one machine as it was seen.
type Node struct {
	Machine
	ControlPlane bool
	Seat         Seat
	Faults       Faults
	// Settling is set while its etcd and static pods are up, but have not yet stayed so for long enough to trust them.
	Settling bool

	// Unselected are the selectors of pools and gates that its labels are known not to match.
	Unselected []string

	Drained     bool // it has the cordon of a drain
	Named       bool // the HCL has it
	Dead        bool // it is in dead_nodes
	Leaving     bool // this run resets it
	Busy        bool // it holds a slot
	Unconfirmed bool // it was sent a change, and has not been seen well since
}

func (n Node) votes() bool { return n.Seat == Voter && n.Faults[Talos] == "" && n.Faults[Etcd] == "" }

// EtcdState is how far a cluster's etcd is.
type EtcdState int

// The states. NotStarted also stands for a cluster none of whose control planes answers.
const (
	NotStarted EtcdState = iota
	NoQuorum
	Quorum
)

// Facts is a cluster as seen for one node.
type Facts struct {
	// Others are the other nodes of that node's role, and where there are pools those of the other role.
	Others []Node
	Etcd   EtcdState
	// Partial is set if neither etcd nor discovery could list the control planes.
	Partial bool
	// Networked is set if some Node is Ready. Until a CNI runs none is, and that is no fault.
	Networked bool

	MaxUnavailable int
	Pools          []Pool
	Gates          []Gate
	// UnusedSelectors are those of pools and gates that match no Node.
	UnusedSelectors []string
	// Watch is for how many seconds the node may have to be watched afterwards, and Timeout how many a wait may last.
	Watch, Timeout float64
	// Tried are the paths whose change a healthy worker has survived in this run.
	Tried []string
	// Bootstrapping is set if this run has started etcd, and Shrunk if it has removed a member whose successor it may not know yet.
	Bootstrapping, Shrunk bool
	// JoinsOverdue is set once the node has waited for as long as a join can take.
	JoinsOverdue bool
	// JoinsWillEnd is set by a plan that sees a learner being promoted: the apply waits for that, and for the joins behind it.
	JoinsWillEnd bool
	// Wanted is set if anything of the cluster is to stay.
	Wanted bool
}

// Trouble gives the first of the node's faults that counts in this cluster, or "" if it is well.
func (f Facts) Trouble(n Node) (Part, string) {
	faults := n.Faults
	if f.Etcd == NotStarted && !f.Networked {
		faults = Faults{Talos: faults[Talos]}
	}
	if !f.Networked {
		faults[Readiness] = ""
	}
	return faults.First()
}

// Unwell reports whether the node has any Trouble.
func (f Facts) Unwell(n Node) bool {
	_, fault := f.Trouble(n)
	return fault != ""
}

// With adds what is known of nodes from elsewhere. What a machine has just said of itself stands.
func (f Facts) With(nodes ...Node) Facts {
	f.Others = slices.Clone(f.Others)
	for _, n := range nodes {
		i := slices.IndexFunc(f.Others, func(other Node) bool { return SameMachine(n.Machine, other.Machine) != No })
		if i < 0 {
			f.Others = append(f.Others, n)
			continue
		}

		seen := &f.Others[i]
		seen.Named, seen.Leaving = seen.Named || n.Named, seen.Leaving || n.Leaving
		seen.Busy, seen.Unconfirmed = seen.Busy || n.Busy, seen.Unconfirmed || n.Unconfirmed
		if seen.NodeID == "" && n.Faults != (Faults{}) {
			seen.Faults = n.Faults
		}
	}
	return f
}
