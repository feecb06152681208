package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/node"
)

// awaitInstall waits for the node to be back in a real boot. A worker does not listen until a control plane signs its
// certificate, which may be work that has yet to start, so one that has never answered is assumed to be well in the end.
func (u *update) awaitInstall(ctx context.Context, found *node.Unconfigured, config string, replyLost bool) error {
	var (
		left, answered       bool
		inSince, silentSince time.Time
	)

	return u.poll(ctx, func(ctx context.Context) error {
		err := u.checkInstalled(ctx, found, config)

		if !node.Is(err, node.Maintenance, node.EndpointMaintenance) {
			left, inSince, silentSince = true, time.Time{}, firstSeen(silentSince)
			answered = answered || errors.As(err, new(answering))

			if node.IsRetryable(err) && !answered && !u.controlPlane() && u.outwaited(ctx, time.Since(silentSince)) {
				u.warnf("took its first config and has not answered since, which a worker does only once a control plane is up; " +
					"its install is assumed to succeed")
				u.outcome = Assumed

				return nil
			}

			return err
		}

		inSince, silentSince = firstSeen(inSince), time.Time{}

		switch stay := time.Since(inSince); {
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

// outwaited reports whether a worker has been silent for longer than it is worth waiting.
func (u *update) outwaited(ctx context.Context, silence time.Duration) bool {
	if silence < min(u.pace.Silence, u.timeout/2) {
		return false
	}

	if silence > min(u.pace.Install, u.timeout/2) {
		return true
	}

	if installing, _ := u.cluster.busy(installingControlPlane); installing {
		return false
	}

	signers := slices.Concat(u.cluster.knownControlPlanes(), u.change.Signers)
	if u.Target.Routed() {
		signers = append(signers, Member{Target: node.Direct(u.Target.Endpoint), Credentials: u.Credentials})
	}

	if _, err := visitAny(ctx, signers, readActive); err == nil {
		return false
	}

	// An apply hears nothing of control planes that it does not change.
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	return !u.kubernetesAnswers(ctx, u.wanted)
}

// checkInstalled looks at the node's own address, and at where it was found. If that was its maintenance address,
// only a return to maintenance mode counts there.
func (u *update) checkInstalled(ctx context.Context, found *node.Unconfigured, config string) (err error) {
	ways := []Member{u.Member}
	if found.Target != u.Target && (u.Maintenance == node.Address{}) {
		ways = []Member{{Target: found.Target, Credentials: u.Credentials}, u.Member}
	}

	u.NodeID, err = visitAny(ctx, ways, func(ctx context.Context, c *node.Client) (string, error) { return installed(ctx, c, config) })
	if (u.Maintenance == node.Address{}) || !node.Is(err, node.Unreachable, node.Untrusted, node.EndpointMaintenance) {
		return err
	}

	if back, _ := u.atMaintenanceAddress(ctx); back != nil {
		return back.Err()
	}

	return &node.Error{Target: u.Target, Kind: node.Unreachable, Problem: node.Problem(err), Hint: "check that its config gives it this address"}
}

func firstSeen(since time.Time) time.Time {
	if since.IsZero() {
		return time.Now()
	}

	return since
}

// installed gives the node ID of a node that is up with the config.
func installed(ctx context.Context, c *node.Client, config string) (string, error) {
	active, err := c.ReadActiveConfig(ctx)
	if err != nil {
		return "", err
	}

	if !sameMeaning(active, config) {
		return "", node.Errorf(c.Target(), "came up with another config than it was sent").WithHint("apply again")
	}

	id, err := bootedIdentity(ctx, c)
	if err != nil {
		return "", answering{err}
	}

	return id, nil
}

// answering is the error of a node that speaks mutual TLS, and is not done yet.
type answering struct{ error }

func (a answering) Unwrap() error { return a.error }

// bootedIdentity goes by the kubelet's service, since the stage can be "booting" before an install too.
func bootedIdentity(ctx context.Context, c *node.Client) (string, error) {
	if _, err := statusIfUp(ctx, c); err != nil {
		return "", err
	}

	if kubelet, err := c.Service(ctx, "kubelet"); err != nil {
		return "", err
	} else if kubelet.State == "" {
		return "", node.Pending(c.Target(), "installing, or early in its boot")
	}

	if err := c.CheckUnattendedInstall(ctx); err != nil {
		return "", err
	}

	id, err := c.Identity(ctx)

	return id, node.Tolerate(err, node.NotFound)
}
