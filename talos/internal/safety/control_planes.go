package safety

import (
	"slices"

	"github.com/siderolabs/gen/xslices"
)

// LearnerCure wipes only etcd's data, so the node keeps its config and joins again in its next boot.
const LearnerCure = "one that rebooted as a learner is never promoted, and keeps other control planes from joining: " +
	"cure it with `talosctl reset --graceful=false --reboot --system-labels-to-wipe EPHEMERAL`"

const fixJoin = "a join can take four minutes; raise the timeout if it is shorter than five"

// keepLearner keeps a reboot out of a join, as only the boot that joined promotes a learner. A node that does not
// join is held only for a while, since the reboot may be its repair.
func keepLearner(n Node, effect Effect, cluster Facts) Verdict {
	switch {
	case n.Seat == Learner && effect.Reboots && !cluster.JoinsWillEnd:
		return Verdict{Step: Wait, Reason: "held back, as " + n.String() + " is a learner in etcd and a reboot would keep it one", Fix: LearnerCure}
	case n.Seat == NoSeat && (effect.Reboots || effect.Leaves) && (cluster.Etcd == Quorum || cluster.Bootstrapping) && !cluster.JoinsOverdue:
		return Verdict{Step: Wait, Reason: "held back, as " + n.String() + " is about to join etcd", Fix: fixJoin}
	default:
		return Verdict{}
	}
}

// keepQuorum holds even a node that is unwell, for as long as its vote is needed. Fewer than three voters cannot spare any.
func keepQuorum(n Node, effect Effect, cluster Facts) Verdict {
	voters := len(cluster.peers(n, func(other Node) bool { return other.Seat == Voter }))
	down := cluster.peers(n, func(other Node) bool { return other.Seat == Voter && !other.votes() })
	healthy := voters - len(down)

	switch {
	case effect.Leaves && n.Seat != NoSeat && cluster.Etcd == Quorum && voters > 0 && healthy <= voters/2,
		!effect.Leaves && n.votes() && effect.RisksMachine() && voters >= 2 && healthy <= (voters+1)/2:
		return heldBy(down, cluster, "and etcd would lose quorum without "+n.String())
	default:
		return Verdict{}
	}
}

// awaitControlPlanes disrupts a healthy control plane only while all the others are healthy, so a bad change stops at one.
func awaitControlPlanes(n Node, effect Effect, cluster Facts) Verdict {
	if cluster.Etcd == NotStarted || cluster.Unwell(n) {
		return Verdict{}
	}

	peers := cluster.peers(n, func(other Node) bool { return other.Seat == Voter && !other.Dead && (!other.Leaving || !effect.Leaves) })
	if unwell := xslices.Filter(peers, cluster.Unwell); len(unwell) > 0 {
		return heldBy(unwell, cluster, "and so "+n.String()+" must stay up")
	}
	if i := slices.IndexFunc(peers, func(other Node) bool { return other.Settling }); i >= 0 && !effect.Leaves {
		return Verdict{
			Step: Wait, Reason: "held back, as etcd or the static pods of " + peers[i].String() + " have yet to stay up",
			Fix: "if they keep restarting, repair that node first; otherwise raise the timeout",
		}
	}
	return Verdict{}
}

// awaitVoters lets etcd grow before a voter is disrupted. One whose pods are down may be what keeps the others from
// joining, so its repair waits only for a while.
func awaitVoters(n Node, effect Effect, cluster Facts) Verdict {
	if !n.votes() || cluster.JoinsWillEnd || cluster.Unwell(n) && !effect.Leaves && (!effect.RisksMachine() || cluster.JoinsOverdue) {
		return Verdict{}
	}

	voters := cluster.peers(n, func(other Node) bool { return other.Seat == Voter })
	joining := cluster.peers(n, func(other Node) bool {
		return !other.Dead && !other.Leaving && (other.Seat == Learner || other.Seat == NoSeat && other.Named)
	})

	switch {
	case len(joining) > 0 && joining[0].Seat == Learner:
		return Verdict{Step: Wait, Reason: "held back until etcd's learner " + joining[0].String() + " votes", Fix: LearnerCure}
	case len(joining) > 0:
		return Verdict{
			Step: Wait, Reason: "held back until control plane " + joining[0].String() + " votes in etcd",
			Fix: "look at that node, or take it out of the HCL; if its machine is yet to be made, add it in an apply of its own",
		}
	case cluster.Shrunk && len(voters) == 1 && effect.RisksMachine() && !effect.Leaves:
		return Verdict{
			Step: Wait, Reason: "held back until etcd has a third voter again, as it would lose quorum without " + n.String(),
			Fix: "if the cluster is to have two control planes, apply again",
		}
	default:
		return Verdict{}
	}
}

// keepLastCopy lets etcd's data go only with the whole cluster. Without a quorum a member cannot leave, so any that
// stayed would never have one again.
func keepLastCopy(n Node, effect Effect, cluster Facts) Verdict {
	voters := cluster.peers(n, func(other Node) bool { return other.Seat == Voter })
	stranded := slices.ContainsFunc(voters, func(other Node) bool { return !other.Leaving && !other.Dead })

	switch {
	case !effect.Leaves, n.Seat == NoSeat, cluster.Etcd == Quorum && len(voters) > 0:
		return Verdict{}
	case cluster.Etcd != Quorum && (stranded || cluster.Partial):
		return Verdict{Step: Wait, Reason: "unable to leave etcd, which has no quorum", Fix: "bring the other control planes back first, or list them in dead_nodes"}
	case cluster.Wanted:
		return Verdict{
			Step: Refuse, Reason: "was not reset, because it has etcd's last copy, and the cluster is still wanted",
			Fix: "add another control plane first, or destroy the whole cluster",
		}
	default:
		return Verdict{}
	}
}

func warnOfOutage(n Node, effect Effect, cluster Facts) Verdict {
	switch voters := cluster.peers(n, func(other Node) bool { return other.Seat == Voter }); {
	case !n.votes() || !effect.Reboots || len(voters) > 1:
		return Verdict{}
	case len(voters) == 0:
		return Verdict{Reason: "is the only etcd member, so Kubernetes is down for as long as it is"}
	default:
		return Verdict{Reason: "is one of only two etcd members, so etcd has no quorum for as long as it is down", Fix: "three control planes avoid that"}
	}
}

// MayShrink says whether resets that can run before any successor has joined may take etcd from so many members to the
// remaining ones, where the HCL wants that many control planes.
func MayShrink(members, remaining, wanted int) bool {
	return remaining >= min(wanted, 3) || members-remaining <= 1
}
