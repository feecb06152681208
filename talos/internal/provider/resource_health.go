package provider

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type healthModel struct {
	connection
	readiness

	WorkerNodes attr.List `attr:"worker_nodes"`
	Triggers    attr.Map  `attr:"triggers"`
}

// readiness is what talos_health and talos_bootstrap wait for.
type readiness struct {
	WaitFor           attr.String `attr:"wait_for"`
	ControlPlaneNodes attr.List   `attr:"control_plane_nodes"`
}

type healthCall = sdkserver.Call[healthModel]

func (s *session) healthResource() sdkserver.Resource[healthModel] {
	return sdkserver.Resource[healthModel]{
		Description: "Waits for a cluster to be healthy, as `talosctl health` does: at create and when `triggers` change, " +
			"never at refresh or destroy. `node` must be a control plane.",
		Schema: connectionSchema().With(sdkserver.Schema{
			"control_plane_nodes": optionalList("Addresses of the control planes to expect. Defaults to those that the cluster discovers."),
			"worker_nodes":        optionalList("Addresses of the workers to expect."),
			"wait_for":            waitForAttribute(health.ReadyHealthy),
			"triggers":            optionalMap("Any values. When one changes, the wait runs again."),
		}),
		Timeouts: sdkserver.Timeouts{Create: true, Update: true, Default: 20 * time.Minute},
		Plan:     s.planHealth,
		Create:   s.applyHealth,
		Update:   s.applyHealth,
	}
}

func waitForAttribute(byDefault health.Readiness) *schema.Schema {
	return optionalString("What to wait for: `etcd`, `api` (Kubernetes answers; needs no CNI), `nodes` (every Node is Ready) or `healthy` " +
		"(the checks of `talosctl health`, which pass without a Ready Node if the CNI is `none`). Defaults to `" + string(byDefault) + "`.")
}

// request leaves out the member, which a plan may not know.
func (r readiness) request(byDefault health.Readiness) (health.Request, error) {
	waitFor, waitErr := problem.OneOf("wait_for", cmp.Or(r.WaitFor.Value, string(byDefault)), health.ReadyEtcd, health.ReadyAPI, health.ReadyNodes, health.ReadyHealthy)
	controlPlanes, controlPlanesErr := addressesOf("control_plane_nodes", r.ControlPlaneNodes)

	return health.Request{WaitFor: waitFor, ControlPlanes: controlPlanes}, errors.Join(waitErr, controlPlanesErr)
}

func (m healthModel) request() (health.Request, error) {
	request, err := m.readiness.request(health.ReadyHealthy)
	workers, workersErr := addressesOf("worker_nodes", m.WorkerNodes)
	request.Workers = workers

	return request, errors.Join(err, workersErr)
}

func (s *session) planHealth(_ context.Context, c *healthCall) error {
	_, err := c.Next.request()

	return errors.Join(s.checkConnection(c.Prior.connection, c.Config.connection), err)
}

func (s *session) applyHealth(ctx context.Context, c *healthCall) error {
	if !c.Creating() && c.Next.Triggers.Equal(c.Prior.Triggers) {
		return nil
	}

	request, requestErr := c.Next.request()
	machine, machineErr := s.machine(c.Config.connection)

	if err := errors.Join(requestErr, machineErr); err != nil {
		return err
	}

	return s.waitReady(ctx, machine, request, c.Timeout())
}

func (s *session) waitReady(ctx context.Context, machine observe.Machine, request health.Request, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	request.Machine, request.Run = machine, s.coordinator.Run

	return health.Wait(ctx, request)
}
