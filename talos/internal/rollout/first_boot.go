package rollout

import (
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// awaitInstall waits for the node to be back in a real boot. A worker does not listen until a control plane signs its
// certificate, which may be work that has yet to start, so one that has never answered is assumed to be well in the end.
func (u *update) awaitInstall(ctx context.Context, found *node.Unconfigured, config string, replyLost bool) error {
	var (
		left, answered        bool
		inMaintenance, silent stopwatch
	)

	return u.poll(ctx, func(ctx context.Context) error {
		err := u.checkInstalled(ctx, found, config)

		if !node.Is(err, node.Maintenance, node.EndpointMaintenance) {
			left, inMaintenance = true, stopwatch{}
			answered = answered || errors.As(err, new(answering))

			if node.IsRetryable(err) && !answered && !u.controlPlane() && u.isSilentForGood(ctx, silent.elapsed()) {
				u.warnf("took its first config and has not answered since, which a worker does only once a control plane is up; " +
					"its install is assumed to succeed")
				u.outcome = Assumed

				return nil
			}

			return err
		}

		silent = stopwatch{}

		switch stay := inMaintenance.elapsed(); {
		case replyLost && !left && stay > u.pace.Evidence:
			return errNotTaken
		case left && stay > u.pace.Fallback:
			return node.Errorf(u.Target, "took its config but is back in maintenance mode, so the install failed").
				WithHint("look at its console, and check install_disk and install_image")
		default:
			return node.Pending(u.Target, "in maintenance mode, although it took its config").
				WithHint("the install may have failed: look at its console, and check install_disk and install_image")
		}
	})
}

// isSilentForGood reports whether waiting longer for a silent worker is of no use.
func (u *update) isSilentForGood(ctx context.Context, silence time.Duration) bool {
	if silence < u.pace.Silence {
		return false
	}

	if silence > u.pace.Install {
		return true
	}

	if installing, _ := u.cluster.busy(installingControlPlane); installing {
		return false
	}

	// An apply hears nothing of control planes that it does not change, so Kubernetes is asked too.
	return !u.cluster.FindControlPlane(ctx, u.Machine).Found && !u.cluster.KubernetesAnswers(ctx, u.wanted)
}

// checkInstalled looks at the node's own address, and at where it was found. If that was its maintenance address,
// only a return to maintenance mode counts there.
func (u *update) checkInstalled(ctx context.Context, found *node.Unconfigured, config string) (err error) {
	routes := []observe.Machine{u.Machine}
	if found.Target != u.Target && u.Maintenance.Host == "" {
		routes = []observe.Machine{u.At(found.Target), u.Machine}
	}

	u.NodeID, err = observe.AskAny(ctx, routes, func(ctx context.Context, c *node.Client) (string, error) { return installed(ctx, c, config) })
	if u.Maintenance.Host == "" || !node.Is(err, node.Unreachable, node.Untrusted, node.EndpointMaintenance) {
		return err
	}

	if back, _ := u.AtMaintenanceAddress(ctx); back != nil {
		return back.Err()
	}

	return &node.Error{Target: u.Target, Kind: node.Unreachable, Problem: node.Problem(err), Hint: "check that its config gives it this address"}
}

// installed gives the node ID of a node that is up with the config.
func installed(ctx context.Context, c *node.Client, config string) (string, error) {
	active, err := c.ReadActiveConfig(ctx)
	if err != nil {
		return "", err
	}

	if !observe.SameMeaning(active, config) {
		return "", node.Errorf(c.Target(), "came up with another config than it was sent").WithHint("apply again")
	}

	id, err := observe.BootedIdentity(ctx, c)
	if err != nil {
		return "", answering{err}
	}

	return id, nil
}

// answering is the error of a node that speaks mutual TLS, and is not done yet.
type answering struct{ error }

func (a answering) Unwrap() error { return a.error }
