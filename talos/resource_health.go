package talos

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/rollout"
)

func healthResource() resourceType {
	return resourceType{
		description: "Waits for a cluster to be healthy, as `talosctl health` does: at create and when `triggers` change, " +
			"never at refresh or destroy. `node` must be a control plane.",
		attributes: managedConnectionAttributes().with(attributes{
			"control_plane_nodes": optionalList("Addresses of the control planes to expect. Defaults to those that the cluster discovers."),
			"worker_nodes":        optionalList("Addresses of the workers to expect."),
			"wait_for":            waitForAttribute(rollout.ReadyHealthy),
			"triggers":            optionalMap("Any values. When one changes, the wait runs again."),
		}),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate},
		defaultTimeout: 20 * time.Minute,
		plan:           planHealth,
		create:         createHealth,
		update:         updateHealth,
	}
}

func waitForAttribute(byDefault rollout.Readiness) *schema.Schema {
	return optionalString("What to wait for: `etcd`, `api` (Kubernetes answers; needs no CNI) or `healthy` " +
		"(all the checks of `talosctl health`). Defaults to `" + string(byDefault) + "`.")
}

func planHealth(_ context.Context, c *call) error {
	_, err := healthRequestOf(c.next, rollout.ReadyHealthy)

	return errors.Join(c.checkConnection(), err)
}

func createHealth(ctx context.Context, c *call) error {
	c.next.setStr("id", newID())

	return c.waitReady(ctx, rollout.ReadyHealthy)
}

func updateHealth(ctx context.Context, c *call) error {
	if !c.changed("triggers") {
		return nil
	}

	return c.waitReady(ctx, rollout.ReadyHealthy)
}

// healthRequestOf reads what to wait for, and of which nodes.
func healthRequestOf(o object, byDefault rollout.Readiness) (rollout.HealthRequest, error) {
	waitFor, waitErr := oneOf(o, "wait_for", rollout.ReadyEtcd, rollout.ReadyAPI, rollout.ReadyHealthy)
	if o.str("wait_for") == "" {
		waitFor = byDefault
	}

	controlPlanes, controlPlanesErr := addressesOf(o, "control_plane_nodes")
	workers, workersErr := addressesOf(o, "worker_nodes")

	return rollout.HealthRequest{WaitFor: waitFor, ControlPlanes: controlPlanes, Workers: workers},
		errors.Join(waitErr, controlPlanesErr, workersErr)
}

func (c *call) healthRequest(byDefault rollout.Readiness) (rollout.HealthRequest, error) {
	request, requestErr := healthRequestOf(c.next, byDefault)
	member, memberErr := c.member()
	request.Member = member

	return request, errors.Join(requestErr, memberErr)
}

func (c *call) waitReady(ctx context.Context, byDefault rollout.Readiness) error {
	request, err := c.healthRequest(byDefault)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, c.timeout(c.operation()))
	defer cancel()

	return rollout.WaitReady(ctx, request)
}
