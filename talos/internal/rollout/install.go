package rollout

import (
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// maxAttempts bounds how often a call is made again after the node was seen not to have taken it.
const maxAttempts = 3

// meet deals with a node that is new to state: it installs one in maintenance mode, and assumes the best of a silent
// one that boots from user data. A configured node stays pending. With behind, an install takes that config's kubelet.
func (u *update) meet(ctx context.Context, behind *machineconfig.Config) error {
	switch {
	case u.change.Insecure:
		return u.install(ctx, behind)
	case u.change.MayBeAbsent:
		return u.greet(ctx)
	default:
		return nil
	}
}

func (u *update) greet(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	err := node.Poll(brief, func(ctx context.Context) error {
		found, err := u.client.Locate(ctx, u.Fingerprints)
		if found != nil {
			err = found.Err()
		}

		return node.Tolerate(err, node.Maintenance, node.EndpointMaintenance)
	})
	if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) || node.Is(err, node.Maintenance) {
		return err
	}

	u.warnf("%s; it is assumed to boot with this config from its user data", node.Problem(err))
	u.outcome, u.settled = Assumed, true

	return nil
}

func (u *update) install(ctx context.Context, behind *machineconfig.Config) error {
	config := u.change.Config

	if behind != nil && u.holdsKubelet(behind) {
		var err error

		if config, err = u.wanted.WithKubeletImageOf(behind); err != nil {
			return node.Errorf(u.Target, "%v", err)
		}
	}

	for range maxAttempts {
		var found *node.Unconfigured

		err := u.poll(ctx, func(ctx context.Context) (err error) {
			found, err = u.client.Locate(ctx, u.Fingerprints)

			return err
		})
		if err != nil || found == nil {
			return err
		}

		if err = u.sendFirst(ctx, found, config); errors.Is(err, errNotTaken) {
			continue
		} else if err != nil {
			return err
		}

		u.installed, u.failure = true, nil

		if u.kubeletOwed = config != u.change.Config; !u.kubeletOwed {
			u.settled = true

			if u.outcome != Assumed {
				u.outcome = Done
			}
		}

		return nil
	}

	return u.errNeverTaken()
}

func (j *job) errNeverTaken() error {
	return node.Errorf(j.Target, "the connection broke %d times before the node took the call", maxAttempts).WithMend("check the network, and apply again")
}

func (u *update) sendFirst(ctx context.Context, found *node.Unconfigured, config string) error {
	insecure, err := found.Dial(u.Fingerprints)
	if err != nil {
		return err
	}

	defer insecure.Close()

	warnings, err := insecure.Apply(ctx, config, node.ApplyAuto)

	switch {
	case node.Is(err, node.WrongFingerprint, node.Refused):
		return errNotTaken // It changed since it was found, so look again.
	case err != nil && !node.Passing(err):
		return err
	}

	u.outcome = Uncertain
	u.relay(warnings)

	return u.awaitInstall(ctx, found, config, err != nil)
}

func (j *job) relay(warnings []string) {
	for _, warning := range warnings {
		j.warnf("%s", warning)
	}
}

// awaitInstall waits for a control plane to be back under mutual TLS. A worker does not listen until a control plane
// signs its certificate, which may be another resource's work, so it need only leave maintenance mode.
func (u *update) awaitInstall(ctx context.Context, found *node.Unconfigured, config string, replyLost bool) error {
	ways := []Member{{Target: found.Target, Credentials: u.Credentials}}
	if found.Target != u.Target {
		ways = append(ways, u.Member)
	}

	var (
		left                  bool
		inSince, outsideSince time.Time
	)

	err := u.poll(ctx, func(ctx context.Context) error {
		var err error

		u.NodeID, err = visitAny(ctx, ways, func(ctx context.Context, c *node.Client) (string, error) {
			return installed(ctx, c, config)
		})

		if !node.Is(err, node.Maintenance, node.EndpointMaintenance) {
			left, inSince, outsideSince = true, time.Time{}, firstSeen(outsideSince)

			if node.Passing(err) && !u.controlPlane() && time.Since(outsideSince) >= u.pace.evidence {
				return u.assumeInstalled(replyLost)
			}

			return err
		}

		inSince, outsideSince = firstSeen(inSince), time.Time{}

		switch stay := time.Since(inSince); {
		case replyLost && stay > u.pace.evidence:
			return errNotTaken
		case left && stay > u.pace.fallback:
			return node.Errorf(u.Target, "took its config but is back in maintenance mode, so the install failed").
				WithMend("look at its console, and check install_disk and install_image")
		default:
			return node.Pending(u.Target, "in maintenance mode, although it took its config").
				WithMend("the install may have failed: look at its console, and check install_disk and install_image")
		}
	})

	if left && inSince.IsZero() && !u.controlPlane() && ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		return u.assumeInstalled(replyLost)
	}

	return err
}

func firstSeen(since time.Time) time.Time {
	if since.IsZero() {
		return time.Now()
	}

	return since
}

func (u *update) assumeInstalled(replyLost bool) error {
	if replyLost {
		u.warnf("left maintenance mode without confirming its config; it is assumed to have it")
		u.outcome = Assumed
	}

	return nil
}

// installed gives the node ID of a node that is up with the config.
func installed(ctx context.Context, c *node.Client, config string) (string, error) {
	active, err := c.ReadActiveConfig(ctx)
	if err != nil {
		return "", err
	}

	if !sameMeaning(active, config) {
		return "", node.Errorf(c.Target(), "came up with another config than it was sent").WithMend("apply again")
	}

	if _, err = statusIfUp(ctx, c); err != nil {
		return "", err
	}

	id, err := c.Identity(ctx)

	return id, node.Tolerate(err, node.NotFound)
}
