package observe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/safety"
)

// brokenEtcdTimeout bounds questions to an etcd that is known to be unwell, which would block for as long as allowed.
const brokenEtcdTimeout = 1500 * time.Millisecond

// EtcdState is a control plane's part in etcd.
type EtcdState int

// The states.
const (
	Outside EtcdState = iota // it has no etcd data, or is no member
	Broken                   // it may be a member, but casts no vote now
	Voting
)

// Etcd is etcd as one control plane sees it.
type Etcd struct {
	State   EtcdState
	Service node.Service
	Members []node.EtcdMember // nil if there is no quorum to tell
	Own     node.EtcdMember   // zero unless it is among them
}

// Votes reports whether the node's member was seen to work.
func (e Etcd) Votes() bool { return e.State == Voting && e.Own.ID != 0 }

// ReadEtcd gives a Worker error for a worker. Beside another error, the State is what was seen up to then.
func ReadEtcd(ctx context.Context, c *node.Client) (e Etcd, err error) {
	if e, err = readEtcdState(ctx, c); err != nil || e.State == Outside {
		return e, err
	}

	if e.State == Broken {
		if e.Members = membersFromAny(ctx, c); e.Members == nil {
			return e, nil
		}
	}
	return e.withOwn(ctx, c)
}

// withOwn finds the node among the members.
func (e Etcd) withOwn(ctx context.Context, c *node.Client) (Etcd, error) {
	switch i, err := findOwnMember(ctx, c, e); {
	case err != nil:
		return e, err
	case i < 0 && e.State == Voting:
		return e, node.Pending(c.Target(), "not to be found in etcd's member list, although its etcd runs")
	case i < 0:
		e.Own, e.State = node.EtcdMember{}, Outside
	case e.Members[i].Learner:
		e.Own, e.State = e.Members[i], Broken
	default:
		e.Own = e.Members[i]
	}
	return e, nil
}

// readEtcdState calls a member broken only when both Talos's health check, which can be 20 seconds old, and a live call
// say so, since little holds a broken one back.
func readEtcdState(ctx context.Context, c *node.Client) (e Etcd, err error) {
	e.Service, err = c.EtcdService(ctx)

	switch {
	case err != nil:
		return e, err
	case e.Service.Running() && e.Service.Healthy:
		e.State = Voting
		if e.Members, err = c.EtcdMembers(ctx); node.IsRetryable(err) {
			err = node.Pending(c.Target(), "failing the etcd check: %s", node.Problem(err))
		}
		return e, err
	case e.Service.Running():
		ctx, cancel := context.WithTimeout(ctx, brokenEtcdTimeout)
		defer cancel()

		e.State = Broken
		if e.Members, _ = c.EtcdMembers(ctx); e.Members != nil {
			e.State = Voting
		}
		return e, nil
	}

	// A node that is stuck early in its boot cannot tell, and may be the one to repair.
	hasData, err := c.HasEtcdData(ctx)
	if hasData || node.Is(err, node.Busy) {
		e.State, err = Broken, nil
	}
	return e, err
}

func findOwnMember(ctx context.Context, c *node.Client, e Etcd) (int, error) {
	if e.State == Voting {
		if id, err := c.EtcdMemberID(ctx); err != nil || id != 0 {
			return slices.IndexFunc(e.Members, func(member node.EtcdMember) bool { return member.ID == id }), err
		}
	}

	addresses, err := c.Addresses(ctx)
	if err != nil {
		return -1, node.Tolerate(err, node.NotFound)
	}
	if i := slices.IndexFunc(e.Members, func(member node.EtcdMember) bool { return safety.Overlap(hostsOf(member.Addresses), addresses) }); i >= 0 {
		return i, nil
	}

	hostname, err := c.Hostname(ctx)
	return slices.IndexFunc(e.Members, func(member node.EtcdMember) bool { return member.Hostname == hostname }), node.Tolerate(err, node.NotFound)
}

// membersFromAny gives nil if no etcd with quorum answers the node in short order.
func membersFromAny(ctx context.Context, c *node.Client) []node.EtcdMember {
	ctx, cancel := context.WithTimeout(ctx, brokenEtcdTimeout)
	defer cancel()

	members, _ := c.EtcdMembersFromAny(ctx)
	return members
}

// fault says why the node casts no vote, or is "".
func (e Etcd) fault() string {
	switch {
	case e.Votes():
		return ""
	case e.State == Outside, e.Own.Learner:
		return "without a vote in etcd"
	default:
		return fmt.Sprintf("failing the etcd check: etcd is %s (%s)", e.Service, e.Service.LastEvent)
	}
}

// CheckVote gives a retryable error unless the node votes, Talos agrees, and it is not on its way down.
func CheckVote(ctx context.Context, c *node.Client) error {
	if _, err := StatusIfUp(ctx, c); err != nil {
		return err
	}

	e, err := readEtcdState(ctx, c)
	if err == nil && (e.State != Voting || !e.Service.Healthy) {
		return node.Pending(c.Target(), "failing the etcd check: etcd is %s (%s)", e.Service, e.Service.LastEvent)
	}
	return err
}

// HasMember reports whether the list has a member with that ID.
func HasMember(members []node.EtcdMember, id uint64) bool {
	return slices.ContainsFunc(members, func(member node.EtcdMember) bool { return member.ID == id })
}

// AddressOf names a member in a message.
func AddressOf(member node.EtcdMember) string {
	if len(member.Addresses) == 0 {
		return member.Hostname
	}
	return member.Addresses[0].String()
}

func hostsOf(addresses []node.Address) []string {
	return xslices.Map(addresses, func(address node.Address) string { return address.Host })
}

// JoinWarnings names the stuck learners that a control plane knows of, or says that it has yet to join a running cluster.
func (m Machine) JoinWarnings(ctx context.Context, c *node.Client) (warnings []string, unjoined bool) {
	if service, _ := c.Service(ctx, "etcd"); !service.Running() {
		if hasData, err := c.HasEtcdData(ctx); hasData || err != nil {
			return nil, false
		}
		// Only a running cluster gives a kubelet its certificate. A question to an etcd that is not there would block.
		if certificate, _ := c.KubeletCertificate(ctx); certificate == nil {
			return nil, false
		}
		return []string{fmt.Sprintf("node %s: has yet to join etcd\nA join takes a few minutes, and the other control planes are not "+
			"disrupted before it. If this lasts, read `talosctl logs etcd` there, or take the node out of the HCL.", c.Target())}, true
	}

	for _, member := range membersFromAny(ctx, c) {
		if !member.Learner {
			continue
		}
		if joining, _ := AskAny(ctx, m.Via(member.Addresses...), isJoining); !joining {
			warnings = append(warnings, fmt.Sprintf("node %s: is a learner in etcd, with no vote\nNothing seems to be promoting it; %s.",
				AddressOf(member), safety.LearnerCure))
		}
	}
	return warnings, false
}

// SeesPromotion reports whether the other node is a learner that is on its way to a vote.
func (m Machine) SeesPromotion(ctx context.Context, other safety.Node) bool {
	return other.Seat == safety.Learner && slices.ContainsFunc(other.Addresses, func(spelled string) bool {
		address, err := node.ParseAddress(spelled)
		if err != nil {
			return false
		}
		joining, _ := AskAny(ctx, m.Via(address), isJoining)
		return joining
	})
}

// isJoining knows that a node promotes its member only in the boot that added it, and tries for ten minutes.
func isJoining(ctx context.Context, c *node.Client) (bool, error) {
	service, err := c.Service(ctx, "etcd")
	if err != nil || !service.Running() {
		return service.State == "Preparing", err
	}

	made, err := c.EtcdDataMade(ctx)
	return made.IsZero() || made.After(service.FirstEvent) && time.Since(made) < 10*time.Minute, err
}

// HasEtcdData is the client's, for a machine that may have no config.
func HasEtcdData(ctx context.Context, c *node.Client) (bool, error) {
	hasData, err := c.HasEtcdData(ctx)
	if err == nil {
		return hasData, nil
	}

	// What the endpoint does not trust, and cannot be seen to be of another cluster, has no config.
	_, err = c.FindUnconfigured(ctx, err, nil)
	return false, node.Tolerate(node.Ignore(err, node.Untrusted), node.EndpointMaintenance)
}
