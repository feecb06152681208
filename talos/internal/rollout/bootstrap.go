package rollout

import (
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/lock"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// BootstrapRequest asks for a cluster with this control plane in it.
type BootstrapRequest struct {
	observe.Machine
	// ControlPlanes are asked for etcd data, besides those that the node knows.
	ControlPlanes []node.Address
	// Endpoints are those of the talosconfig, which are control planes or lead to some.
	Endpoints []node.Address
	// RecoverFrom is the path of an etcd snapshot to start from.
	RecoverFrom string
	Timeout     time.Duration
}

// founder is the control plane that this run has told to start the cluster. Until its etcd has started,
// which can take minutes, it looks just like one that waits to join.
type founder struct {
	observe.Machine
	bootID    string
	confirmed bool
}

// Bootstrap starts etcd on the node, unless it or another control plane has etcd data, and returns once the node has.
func (c *Coordinator) Bootstrap(ctx context.Context, request BootstrapRequest) (warnings []string, err error) {
	if request.RecoverFrom != "" {
		if err = node.VerifySnapshot(request.RecoverFrom); err != nil {
			return nil, err
		}
	}

	j, err := c.newJob(request.Machine, request.Timeout)
	if err != nil {
		return nil, err
	}

	defer j.close()

	b := &bootstrap{job: j, request: request}

	if err = b.run(ctx); err != nil || request.RecoverFrom == "" {
		return j.warnings, err
	}

	// A restored etcd cannot be told from any other, and the apply that restored it may have failed afterwards.
	if !b.called {
		j.warnf("the snapshot was not restored by this apply, because the cluster has etcd data\n" +
			"If an earlier apply restored it, nothing is missing: unset recover_from or its URL. A restore takes place only where no control plane has etcd data.")
	}

	// A snapshot brings back the Nodes of dead and of wiped machines, which would keep the cluster unhealthy.
	// A virtual IP comes up a minute after the API server.
	j.logf(ctx, "deleting the Nodes of machines that are gone")

	entry := observe.Entry{Machine: j.Machine, Found: true}
	entry.Discovered, _ = j.client.Peers(ctx) // They only add names.

	if err := j.deleteStaleNodes(ctx, entry, j.cluster.Remains(ctx, entry, nil), true, min(2*j.pace.Join, j.timeout/2)); err != nil {
		j.warnf("the Kubernetes Nodes of machines that are gone may remain (%s); look with `kubectl get nodes`, and delete them", node.Problem(err))
	}

	return j.warnings, nil
}

type bootstrap struct {
	*job
	request BootstrapRequest

	hasData  bool
	bootID   string
	virtual  []string // its virtual IPs
	withData string   // another control plane that has etcd data
	called   bool
}

func (b *bootstrap) run(ctx context.Context) error {
	if err := b.poll(ctx, b.look); err != nil || b.hasData {
		return err
	}

	for range maxAttempts {
		if err := b.attempt(ctx); !errors.Is(err, errNotTaken) {
			return err
		}
	}

	return node.Errorf(b.Target, "rebooted %d times before its etcd started", maxAttempts).WithHint("look at its console")
}

// attempt keeps the lock until the etcd that it founded shows, which is the only sign that another process gets.
func (b *bootstrap) attempt(ctx context.Context) error {
	turn, err := b.takeTurn(ctx, b.cluster.controlPlaneLock, nil, func(ctx context.Context, _ *lock.Turn) error { return b.decide(ctx) })
	if err != nil {
		return err
	}

	defer turn.Leave()

	if b.withData != "" {
		turn.Leave() // It only waits to join, which a dead member would block.

		for _, peer := range b.Via(b.named(ctx)...) {
			b.cluster.AddRoutes(peer.Target)
		}

		if err = b.sweepFirst(ctx); err != nil {
			return err
		}
	}

	return b.awaitData(ctx)
}

// look waits out maintenance mode too, since a config may be on its way.
func (b *bootstrap) look(ctx context.Context) error {
	active, err := observe.ActiveConfig(ctx, b.client)
	if err != nil {
		found, err := b.client.FindUnconfigured(ctx, err, b.Fingerprints)
		if found != nil {
			err = found.Err()
		}

		if failed, _ := b.cluster.uninstalled.Load(b.Target.Node); failed != nil && node.Is(err, node.Maintenance, node.Unreachable) {
			return node.Errorf(b.Target, "cannot be bootstrapped, because its first config failed: %v", failed)
		}

		return node.Tolerate(err, node.Maintenance)
	}

	if active.Role() != machineconfig.ControlPlane {
		return &node.Error{Target: b.Target, Kind: node.Worker, Problem: "is a worker, and only a control plane can be bootstrapped", Hint: "name a control plane instead"}
	}

	b.virtual = active.VirtualIPs()

	if _, err = observe.StatusIfUp(ctx, b.client); err != nil {
		return err
	}

	b.bootID, err = b.client.BootID(ctx)
	if err != nil {
		return err
	}

	b.hasData, err = b.client.HasEtcdData(ctx)
	if err != nil {
		return err
	}

	// The resource holds no machine, so one that was rebuilt in the meantime will do.
	b.NodeID = ""

	return b.identify(ctx)
}

// decide runs under the lock, and makes the call if there is no cluster.
func (b *bootstrap) decide(ctx context.Context) (err error) {
	if err = b.look(ctx); err != nil || b.hasData {
		return err
	}

	if first := b.cluster.founder.Load(); first != nil && !first.MayBe(b.Machine) && first.Target != b.Target {
		b.withData = first.Target.String()

		return nil
	}

	b.withData, err = b.findEtcdData(ctx)
	if err != nil || b.withData != "" {
		return err
	}

	return b.call(ctx)
}

// call makes the call, unless this run has made it in this boot of the node.
func (b *bootstrap) call(ctx context.Context) (err error) {
	if first := b.cluster.founder.Load(); first != nil && first.bootID == b.bootID && first.confirmed {
		return nil
	}

	if b.request.RecoverFrom != "" {
		b.logf(ctx, "uploading the snapshot")

		if err = b.client.UploadSnapshot(ctx, b.request.RecoverFrom); err != nil {
			return err
		}
	}

	b.logf(ctx, "bootstrapping etcd")

	err = b.client.Bootstrap(ctx, b.request.RecoverFrom != "")
	if node.Is(err, node.Exists) {
		return nil
	}

	if err != nil && !node.Is(err, node.Unreachable) {
		return err
	}

	// A lost reply counts as a call that was taken. Only this node is asked again, which cannot make a second cluster.
	b.cluster.founder.Store(&founder{Machine: b.Machine, bootID: b.bootID, confirmed: err == nil})
	b.called = true

	return nil
}

func (b *bootstrap) awaitData(ctx context.Context) error {
	boot := b.bootID

	return b.poll(ctx, func(ctx context.Context) error {
		if err := b.look(ctx); err != nil || b.hasData {
			return err
		}

		if b.withData != "" {
			return node.Pending(b.Target, "waiting to join the cluster of %s, which has etcd data", b.withData).
				WithHint("repair that cluster; to start anew or from a snapshot, wipe every control plane first")
		}

		service, err := b.client.EtcdService(ctx)

		switch {
		case err != nil:
			return err
		case b.bootID != boot:
			return errNotTaken // A node forgets the call when it reboots.
		case service.State == "Failed":
			return node.Errorf(b.Target, "etcd failed to start: %s", service.LastEvent).WithHint("read its log with talosctl logs etcd")
		case b.called:
			if err = b.call(ctx); err != nil {
				return err
			}
		}

		return node.Pending(b.Target, "starting etcd, which is %s (%s)", service, service.LastEvent)
	})
}
