package talos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

func bootstrapResource() resourceType {
	return resourceType{
		description: "Starts etcd on one control plane, as `talosctl bootstrap` does, and fetches a kubeconfig. It never starts " +
			"a second cluster: create first asks the other control planes, and a changed argument only fetches the kubeconfig again.",
		attributes: managedConnectionAttributes().with(kubeconfigAttributes(), attributes{
			"control_plane_nodes": optionalList("Control planes to ask for an existing cluster, besides those that the node has discovered."),
			"wait_for":            waitForAttribute(rollout.ReadyEtcd),
			"recover_from":        optionalString("Path of an etcd snapshot to restore. It is used only at create."),
			"renew_before": optionalString("A refresh fetches a new kubeconfig when its certificate has less than this left, or has " +
				"expired. Defaults to `720h`, or a third of a shorter lifetime."),
			"store_kubeconfig": filledIn(optionalBool("Keep `raw`, `client_certificate` and `client_key` in state. " +
				"Defaults to true, and to false with `talos_config_wo`.")),
		}),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate},
		defaultTimeout: 10 * time.Minute,
		plan:           planBootstrap,
		create:         createBootstrap,
		read:           readBootstrap,
		update:         updateBootstrap,
		adopt:          adoptBootstrap,
		upgraders:      bootstrapUpgraders(),
	}
}

func planBootstrap(ctx context.Context, c *call) error {
	_, readinessErr := healthRequestOf(c.next, rollout.ReadyEtcd)
	_, renewalErr := c.next.duration("renew_before", 0)

	if c.config.isNull("store_kubeconfig") {
		c.next.setFlag("store_kubeconfig", !c.config.isSet("talos_config_wo"))
	}

	if !c.creating() && c.next.isSet("recover_from") && c.changed("recover_from") {
		c.warn(problemf("recover_from", "restores nothing on an existing talos_bootstrap; wipe the control planes, then apply with -replace"))
	}

	if replacesKubeconfig(c) {
		c.next.setUnknown(kubeconfigOutputs...)
	}

	if err := errors.Join(c.checkConnection(), readinessErr, renewalErr); err != nil || !c.creating() || !c.next.known("control_plane_nodes") {
		return err
	}

	return c.coordinator.PlanBootstrap(ctx, c.bootstrapRequest(c.plannedMember()))
}

// bootstrapRequest names the control planes that the arguments and the talosconfig do.
func (c *call) bootstrapRequest(member rollout.Member) rollout.BootstrapRequest {
	request := rollout.BootstrapRequest{Member: member, RecoverFrom: c.next.str("recover_from"), Timeout: c.timeout(schema.TimeoutCreate)}
	request.ControlPlanes, _ = addressesOf(c.next, "control_plane_nodes") // The plan has refused a bad one.

	request.Endpoints = slices.DeleteFunc(c.talosconfigEndpoints(), member.Target.Endpoint.Same)

	return request
}

// replacesKubeconfig holds only where the stored one may be of no more use. Another node of the same
// cluster leaves it known, so that the providers configured from it can plan that change.
func replacesKubeconfig(c *call) bool {
	if c.changed("renew_before", "store_kubeconfig") || !c.next.known(credentialArguments...) {
		return true
	}

	if !c.changed(credentialArguments...) || !hasOwnCredentials(c.prior) || !hasOwnCredentials(c.next) {
		return false
	}

	before, _, _ := c.certificateOf(c.prior)
	after, _, _ := c.certificateOf(c.next)

	return before.CA != after.CA
}

func createBootstrap(ctx context.Context, c *call) error {
	request, err := c.healthRequest(rollout.ReadyEtcd)
	if err != nil {
		return err
	}

	warnings, err := c.coordinator.Bootstrap(ctx, c.bootstrapRequest(request.Member))
	c.warnAll(warnings)

	if err != nil {
		return err
	}

	if err := c.waitReady(ctx, rollout.ReadyEtcd); err != nil {
		return err
	}

	c.next.setStr("id", newID())

	return fetchKubeconfig(ctx, c, request.Member, c.timeout(schema.TimeoutCreate))
}

// readBootstrap keeps the stored kubeconfig unless it is due for renewal or no longer the cluster's.
func readBootstrap(ctx context.Context, c *call) error {
	member, err := c.member()
	if err == nil {
		c.warnAll(c.coordinator.ObserveEtcd(ctx, c.bootstrapRequest(member)))
	}

	if !c.prior.flag("store_kubeconfig") {
		return nil
	}

	var current node.Kubeconfig

	if err == nil {
		current, err = ask(ctx, member, refreshLimit, (*node.Client).Kubeconfig)
	}

	switch {
	case err != nil:
		c.warnUnrefreshed(err)
	case current.Host != c.prior.str("host"), current.ClusterCA != c.prior.str("cluster_ca_certificate"),
		renewalDue(c.prior, c.prior.str("client_certificate"), time.Now()):
		setKubeconfig(c.next, current)
	}

	return nil
}

// updateBootstrap leaves the node alone for a renewed client certificate, which says nothing new.
func updateBootstrap(ctx context.Context, c *call) error {
	stays := c.next.known(kubeconfigOutputs...)
	if stays && !c.changed("endpoint", "node", "wait_for") {
		return nil
	}

	member, err := c.member()
	if err != nil {
		return err
	}

	if c.changed("wait_for") {
		if err := c.waitReady(ctx, rollout.ReadyEtcd); err != nil {
			return err
		}
	}

	if stays {
		// The fetch proves that the node is this cluster's. The next refresh stores what really differs.
		_, err := ask(ctx, member, c.timeout(schema.TimeoutUpdate), (*node.Client).Kubeconfig)

		return err
	}

	return fetchKubeconfig(ctx, c, member, c.timeout(schema.TimeoutUpdate))
}

func adoptBootstrap(ctx context.Context, c *call, id string) error {
	member, err := c.adoptNode(id)
	if err != nil {
		return err
	}

	// A node gives out a kubeconfig before bootstrap too, so that proves nothing.
	limited, cancel := context.WithTimeout(ctx, importLimit)
	defer cancel()

	if err := rollout.WaitReady(limited, rollout.HealthRequest{Member: member, WaitFor: rollout.ReadyEtcd}); err != nil {
		return errors.Join(err, errors.New("only a bootstrapped cluster can be imported; to bootstrap this one, apply without importing"))
	}

	c.next.setFlag("store_kubeconfig", true)

	return fetchKubeconfig(ctx, c, member, importLimit)
}

func fetchKubeconfig(ctx context.Context, c *call, member rollout.Member, limit time.Duration) error {
	kubeconfig, err := ask(ctx, member, limit, (*node.Client).Kubeconfig)
	if err != nil {
		return err
	}

	if !c.next.flag("store_kubeconfig") {
		kubeconfig = node.Kubeconfig{Host: kubeconfig.Host, ClusterCA: kubeconfig.ClusterCA}
	}

	setKubeconfig(c.next, kubeconfig)

	return nil
}
