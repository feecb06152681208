package safety

import (
	"fmt"
	"slices"
)

// Confirm says whether a node that has its change counts as done. Sending a change is never enough: the node must be
// well, and a control plane of a running cluster must vote.
func Confirm(n Node, cluster Facts) Verdict {
	part, fault := cluster.Trouble(n)
	// etcd takes no new member while an old one is down, so the join has to wait for that one's reset.
	blocked := slices.ContainsFunc(cluster.Others, func(other Node) bool { return other.Leaving && other.Seat == Voter && !other.votes() })

	switch {
	case n.ControlPlane && n.Seat == NoSeat && (cluster.Etcd != Quorum || blocked):
		return Verdict{}
	case n.ControlPlane && n.Seat != Voter:
		return Verdict{
			Step: Wait, Reason: fault,
			Fix: "read `talosctl logs etcd` there; a dead member blocks a join until it is in dead_nodes, and " + fixJoin,
		}
	case fault != "":
		return Verdict{Step: Wait, Reason: fault, Fix: part.Fix()}
	case n.Settling:
		return Verdict{Step: Wait, Reason: NotSettled, Fix: FixSettling}
	default:
		return Verdict{}
	}
}

// What is said of a node that is Settling.
const (
	NotSettled  = "without an API server and an etcd that stay up"
	FixSettling = "if they keep restarting, read their logs, or take the change back; otherwise raise the timeout"
)

// Fix says what to do about a part that stays down.
func (p Part) Fix() string {
	if p == APIServer || p == ControllerManager || p == Scheduler {
		return "read its log with talosctl logs --kubernetes, or take the change back"
	}
	return "repair it, or take the change back"
}

// allowWatch refuses ahead, as a timeout never shortens the wait that shows whether a change did harm.
func allowWatch(_ Node, _ Effect, cluster Facts) Verdict {
	if cluster.Timeout > cluster.Watch || cluster.Watch == 0 {
		return Verdict{}
	}
	return Verdict{
		Step: Refuse, Reason: fmt.Sprintf("is left alone, as it must be watched for %gs after this change, and the timeout is %gs", cluster.Watch, cluster.Timeout),
		Fix: "raise the timeout, or leave it at its default",
	}
}
