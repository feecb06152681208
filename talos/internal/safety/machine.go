package safety

import "slices"

// Machine is what is known of which machine something is about. Any field may be empty.
type Machine struct {
	NodeID, Hostname string
	Addresses        []string
}

// String names the machine by hostname and address.
func (m Machine) String() string {
	switch {
	case len(m.Addresses) == 0:
		return m.Hostname
	case m.Hostname == "":
		return m.Addresses[0]
	default:
		return m.Hostname + " (" + m.Addresses[0] + ")"
	}
}

// Answer is that of SameMachine.
type Answer int

// The answers. Only No permits a wipe beside a machine that stays.
const (
	No Answer = iota
	Maybe
	Yes
)

// SameMachine goes by node IDs where both are known, since an address or a name can pass to another machine.
func SameMachine(a, b Machine) Answer {
	switch {
	case a.NodeID != "" && a.NodeID == b.NodeID:
		return Yes
	case a.NodeID != "" && b.NodeID != "":
		return No
	case a.Hostname != "" && a.Hostname == b.Hostname, Overlap(a.Addresses, b.Addresses):
		return Maybe
	default:
		return No
	}
}

// Overlap reports whether two lists share an item.
func Overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}
