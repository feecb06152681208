package provider

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/home"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type bootstrapModel struct {
	connection
	readiness
	kubeconfigOutputs
	pendingRemovals

	ID              attr.String `attr:"id"`
	RecoverFrom     attr.String `attr:"recover_from"`
	RecoverFromURL  attr.String `attr:"recover_from_url_wo"`
	RenewBefore     attr.String `attr:"renew_before"`
	StoreKubeconfig attr.Bool   `attr:"store_kubeconfig"`
}

func (m bootstrapModel) renewal() genconfig.Renewal {
	return genconfig.Renewal{RenewBefore: m.RenewBefore}
}

type bootstrapCall = sdkserver.Call[bootstrapModel]

func (s *session) bootstrapResource() sdkserver.Resource[bootstrapModel] {
	return sdkserver.Resource[bootstrapModel]{
		Description: "Starts etcd on one control plane, as `talosctl bootstrap` does, and fetches a kubeconfig. It never starts " +
			"a second cluster: create first asks the other control planes, and a changed argument only fetches the kubeconfig again.",
		Schema: connectionSchema().With(kubeconfigSchema(), sdkserver.Schema{
			"control_plane_nodes": optionalList("Control planes to ask for an existing cluster, besides those that the node has discovered."),
			"wait_for":            waitForAttribute(health.ReadyEtcd),
			"recover_from":        optionalString("Path of an etcd snapshot to restore. It is used only at create."),
			"recover_from_url_wo": writeOnly(optionalString("Presigned URL to GET such a snapshot from, in place of `recover_from`.")),
			"pending_removals":    pendingRemovalsAttribute(),
			"renew_before": optionalString("A refresh fetches a new kubeconfig when its certificate has less than this left, or has " +
				"expired. Defaults to `720h`, or a third of a shorter lifetime."),
			"store_kubeconfig": filledIn(optionalBool("Keep `raw`, `client_certificate` and `client_key` in state. " +
				"Defaults to true, and to false with `talos_config_wo`.")),
		}),
		Timeouts:  sdkserver.Timeouts{Create: true, Update: true, Default: 10 * time.Minute},
		Plan:      s.planBootstrap,
		Create:    s.thenUninstalled(s.createBootstrap),
		Read:      s.readBootstrap,
		Update:    s.thenUninstalled(s.updateBootstrap),
		Import:    s.importBootstrap,
		Upgraders: []sdkserver.Upgrader[bootstrapModel]{{Stored: bootstrapTypeV0(), Upgrade: upgradeBootstrapV0}},
	}
}

func (s *session) planBootstrap(ctx context.Context, c *bootstrapCall) error {
	if err := checkRecovery(c); err != nil {
		return err
	}

	_, readinessErr := c.Next.request(health.ReadyEtcd)
	_, renewalErr := c.Next.renewal().Window()

	if c.Config.StoreKubeconfig.IsNull() {
		c.Next.StoreKubeconfig.Set(!c.Config.TalosConfigWO.IsSet())
	}

	c.Next.pendingRemovals = pendingRemovals{}

	s.warnOfUnusedSnapshot(ctx, c)

	if s.replacesKubeconfig(c.Prior, c.Next) {
		attr.SetFieldsUnknown(&c.Next.kubeconfigOutputs)
	}

	s.offer(c.Next.ownCredentials)

	machine := s.plannedMachine(c.Prior.connection, c.Config.connection)

	err := errors.Join(s.checkConnection(c.Prior.connection, c.Config.connection), readinessErr, renewalErr,
		s.planner.KeepCluster(ctx, plan.KeptBootstrap{
			Machine: machine, InState: !c.Creating(), UnknownCredentials: !c.Config.ownCredentials.known() || !c.Config.given() && !s.credentialsKnown(),
		}))
	if err != nil || !c.Creating() || !c.Next.ControlPlaneNodes.IsKnown() {
		return err
	}

	return s.planner.Bootstrap(ctx, s.bootstrapRequest(c, machine))
}

// bootstrapRequest names the control planes that the arguments and the talosconfig do.
func (s *session) bootstrapRequest(c *bootstrapCall, machine observe.Machine) rollout.BootstrapRequest {
	snapshot, _ := home.Expand(c.Next.RecoverFrom.Value) // The plan has refused a bad one.
	request := rollout.BootstrapRequest{Machine: machine, RecoverFrom: snapshot, Timeout: c.Timeout()}
	request.ControlPlanes, _ = addressesOf("control_plane_nodes", c.Next.ControlPlaneNodes) // The plan has refused a bad one.
	request.Endpoints = slices.DeleteFunc(s.talosconfigEndpoints(c.Config.ownCredentials), machine.Target.Endpoint.Same)

	return request
}

// replacesKubeconfig holds only where the stored one may be of no more use. Another node of the same
// cluster leaves it known, so that the providers configured from it can plan that change.
func (s *session) replacesKubeconfig(prior, next bootstrapModel) bool {
	if !next.RenewBefore.Equal(prior.RenewBefore) || !next.StoreKubeconfig.Equal(prior.StoreKubeconfig) || !next.ownCredentials.known() {
		return true
	}

	// A new Kubernetes CA does not show in the credentials.
	if rotation, _ := s.planner.RotationOf(s.plannedMachine(prior.connection, next.connection).Credentials); next.given() && rotation.Begins {
		return true
	}

	if attr.FieldsEqual(prior.ownCredentials, next.ownCredentials) || !prior.given() || !next.given() {
		return false
	}

	before, _, _ := s.certificate(prior.ownCredentials)
	after, _, _ := s.certificate(next.ownCredentials)

	return before.CA != after.CA
}

func (s *session) createBootstrap(ctx context.Context, c *bootstrapCall) error {
	request, requestErr := c.Next.request(health.ReadyEtcd)
	machine, machineErr := s.machine(c.Config.connection)

	if err := errors.Join(requestErr, machineErr); err != nil {
		return err
	}

	if err := s.bootstrap(ctx, c, machine); err != nil {
		return err
	}

	if err := s.waitReady(ctx, machine, request, c.Timeout()); err != nil {
		return err
	}

	return s.storeKubeconfig(ctx, &c.Next, c.Config.connection, c.Timeout())
}

// readBootstrap keeps the stored kubeconfig unless it is due for renewal or no longer the cluster's.
func (s *session) readBootstrap(ctx context.Context, c *bootstrapCall) error {
	stored := c.Prior

	machine, err := s.machine(stored.connection)
	if err == nil {
		pending, warnings := s.coordinator.ObserveEtcd(ctx, s.bootstrapRequest(c, machine))
		c.Next.pendingRemovals = pendingRemovalsOf(pending)
		c.WarnAll(warnings)
	}

	endpoint := s.config.KubernetesEndpoint
	if !stored.StoreKubeconfig.Value && endpoint.Value != "" {
		c.Next.Host = endpoint
	}

	// Write-only credentials leave none to ask with, which is worth a warning only if a certificate may expire.
	if err != nil && !stored.StoreKubeconfig.Value || !endpoint.IsKnown() {
		return nil
	}

	switch current, err := s.fetchKubeconfig(ctx, stored.connection, refreshLimit); {
	case err != nil:
		warnUnrefreshed(c.Operation, err)
	case !current.Host.Equal(stored.Host), !current.ClusterCA.Equal(stored.ClusterCA),
		stored.StoreKubeconfig.Value && stored.renewal().Due(stored.ClientCertificate.Value, s.now()):
		c.Next.setKubeconfig(current)
	}

	return nil
}

// updateBootstrap leaves the node alone for a renewed client certificate, which says nothing new.
func (s *session) updateBootstrap(ctx context.Context, c *bootstrapCall) error {
	c.Warn(unusedSnapshot(c))

	if err := s.removeDeadVia(ctx, c.Operation, c.Prior.pendingRemovals, c.Prior.connection, c.Config.connection); err != nil {
		return err
	}

	if !c.Next.WaitFor.Equal(c.Prior.WaitFor) {
		request, requestErr := c.Next.request(health.ReadyEtcd)
		machine, machineErr := s.machine(c.Config.connection)

		if err := errors.Join(requestErr, machineErr); err != nil {
			return err
		}

		if err := s.waitReady(ctx, machine, request, c.Timeout()); err != nil {
			return err
		}
	}

	switch {
	case !attr.FieldsKnown(c.Next.kubeconfigOutputs):
		return s.storeKubeconfig(ctx, &c.Next, c.Config.connection, c.Timeout())
	case !attr.FieldsEqual(c.Next.nodeAddress, c.Prior.nodeAddress):
		// The fetch proves that the node is this cluster's. The next refresh stores what really differs.
		_, err := s.fetchKubeconfig(ctx, c.Config.connection, c.Timeout())

		return err
	default:
		return nil
	}
}

func (s *session) importBootstrap(ctx context.Context, c *bootstrapCall, id string) error {
	address, machine, err := s.importedMachine(id)
	if err != nil {
		return err
	}

	// A node gives out a kubeconfig before bootstrap too, so that proves nothing.
	if err := s.waitReady(ctx, machine, health.Request{WaitFor: health.ReadyEtcd}, importLimit); err != nil {
		return errors.Join(err, errors.New("only a bootstrapped cluster can be imported; to bootstrap this one, apply without importing"))
	}

	c.Next.nodeAddress = address
	c.Next.StoreKubeconfig.Set(true)

	return s.storeKubeconfig(ctx, &c.Next, c.Next.connection, importLimit)
}

func (s *session) storeKubeconfig(ctx context.Context, next *bootstrapModel, from connection, limit time.Duration) error {
	fetched, err := s.fetchKubeconfig(ctx, from, limit)
	if err == nil {
		next.setKubeconfig(fetched)
	}

	return err
}

// setKubeconfig keeps only the public parts unless store_kubeconfig is set.
func (m *bootstrapModel) setKubeconfig(fetched kubeconfigOutputs) {
	if !m.StoreKubeconfig.Value {
		fetched = outputsOf(node.Kubeconfig{Host: fetched.Host.Value, ClusterCA: fetched.ClusterCA.Value})
	}

	m.kubeconfigOutputs = fetched
}
