package node

import (
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
)

const (
	// etcdTimeout is short because these calls block for as long as etcd is down.
	etcdTimeout = 5 * time.Second
	etcdDataDir = "/var/lib/etcd"
)

// EtcdMember is an entry of etcd's member list.
type EtcdMember struct {
	ID        uint64
	Hostname  string
	Addresses []Address
	Learner   bool
}

// EtcdMembers gives the member list as this node's etcd has it. That works only while the member has a leader.
func (c *Client) EtcdMembers(ctx context.Context) ([]EtcdMember, error) {
	return c.etcdMembers(ctx, true)
}

// EtcdMembersFromAny gives the member list from any control plane that the node knows.
func (c *Client) EtcdMembersFromAny(ctx context.Context) ([]EtcdMember, error) {
	return c.etcdMembers(ctx, false)
}

func (c *Client) etcdMembers(ctx context.Context, local bool) ([]EtcdMember, error) {
	return ask(ctx, c, etcdTimeout, func(ctx context.Context, talos *client.Client) ([]EtcdMember, error) {
		reply, err := talos.EtcdMemberList(ctx, &machine.EtcdMemberListRequest{QueryLocal: local})
		if err != nil {
			return nil, err
		}

		var members []EtcdMember

		for _, member := range only(reply.GetMessages()).GetMembers() {
			var hosts []string

			for _, text := range slices.Concat(member.GetPeerUrls(), member.GetClientUrls()) {
				if parsed, err := url.Parse(text); err == nil {
					hosts = append(hosts, parsed.Hostname())
				}
			}

			members = append(members, EtcdMember{ID: member.GetId(), Hostname: member.GetHostname(), Addresses: parseAll(hosts), Learner: member.GetIsLearner()})
		}

		if len(members) == 0 {
			return nil, Pending(c.target, "listing no etcd members")
		}

		return members, nil
	})
}

// EtcdMemberID gives the ID of the node's own member, or 0 if the node does not tell: Talos before 1.4, or a
// reader's certificate before 1.11.
func (c *Client) EtcdMemberID(ctx context.Context) (uint64, error) {
	status, err := ask(ctx, c, etcdTimeout, func(ctx context.Context, talos *client.Client) (*machine.EtcdMemberStatus, error) {
		reply, err := talos.EtcdStatus(ctx)

		return only(reply.GetMessages()).GetMemberStatus(), err
	})
	if Is(err, Unsupported, WeakRole) {
		return 0, nil
	}

	return status.GetMemberId(), err
}

// RemoveEtcdMember takes another member out of the cluster. One that is gone already is no error.
func (c *Client) RemoveEtcdMember(ctx context.Context, id uint64) error {
	err := c.Call(ctx, callTimeout, func(ctx context.Context, talos *client.Client) error {
		return talos.EtcdRemoveMemberByID(ctx, &machine.EtcdRemoveMemberByIDRequest{MemberId: id})
	})
	if Is(err, NotFound) {
		return nil
	}

	return err
}

// EtcdService reads the state of the etcd service. A worker gives a Worker error.
func (c *Client) EtcdService(ctx context.Context) (Service, error) {
	service, err := c.Service(ctx, "etcd")
	if err != nil || service.State != "" {
		return service, err
	}

	// A worker refuses this at once, while a control plane that is still booting blocks.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()

	if _, err := c.EtcdMembers(ctx); Is(err, Worker) {
		return service, err
	}

	return service, nil
}

// HasEtcdData reports whether the node has bootstrapped or joined etcd, whether or not etcd runs now.
// Early in a boot the data's partition is not mounted and looks empty, so that gives a retryable error.
func (c *Client) HasEtcdData(ctx context.Context) (bool, error) {
	service, err := c.EtcdService(ctx)
	if err != nil || service.Running() {
		return err == nil, err
	}

	if service.State == "" {
		return false, Pending(c.target, "booting: its etcd has not started")
	}

	entries, err := c.listEntries(ctx, etcdDataDir)
	exists := err == nil

	if err != nil && !Is(err, NotFound, Unsupported) {
		return false, err
	}

	// The service gets to these states only once its volumes are mounted.
	mounted := slices.Contains([]string{"Preparing", "Failed", "Finished"}, service.State)

	switch {
	case len(entries) > 0:
		return true, nil
	case mounted, exists && !strings.Contains(service.LastEvent, "volume"):
		return false, nil
	default:
		return false, Pending(c.target, "booting: its etcd is %s (%s)", service, service.LastEvent)
	}
}

// EtcdDataMade gives the end of the second in which the node's etcd made its data, or zero if it has none.
func (c *Client) EtcdDataMade(ctx context.Context) (time.Time, error) {
	entries, err := c.listEntries(ctx, etcdDataDir)
	if len(entries) == 0 {
		return time.Time{}, err
	}

	return time.Unix(entries[0].GetModified()+1, 0), err
}

func (c *Client) listEntries(ctx context.Context, directory string) ([]*machine.FileInfo, error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (entries []*machine.FileInfo, _ error) {
		stream, err := talos.LS(ctx, &machine.ListRequest{Root: directory})
		if err != nil {
			return nil, err
		}

		for {
			entry, err := stream.Recv()

			switch {
			case errors.Is(err, io.EOF):
				return entries, nil
			case err != nil && strings.Contains(err.Error(), "no such file"), strings.Contains(entry.GetError(), "no such file"):
				return entries, c.fail(NotFound, directory+" does not exist", "")
			case err != nil:
				return nil, err
			case entry.GetError() != "":
				return nil, Pending(c.target, "unable to list %s: %s", directory, entry.GetError())
			case entry.GetName() != directory && entry.GetRelativeName() != ".":
				entries = append(entries, entry)
			}
		}
	})
}

// Bootstrap asks once for a new etcd cluster, made from the uploaded snapshot if fromSnapshot is set.
// The node asks no peer first: on a cluster that exists, this starts a second one.
func (c *Client) Bootstrap(ctx context.Context, fromSnapshot bool) error {
	err := c.Call(ctx, applyTimeout, func(ctx context.Context, talos *client.Client) error {
		return talos.Bootstrap(ctx, &machine.BootstrapRequest{RecoverEtcd: fromSnapshot})
	})
	if err != nil && strings.Contains(err.Error(), "etcd data directory is not empty") {
		return c.fail(Exists, "is bootstrapped already", "")
	}

	return err
}
