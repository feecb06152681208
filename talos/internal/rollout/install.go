package rollout

import (
	"context"
	"errors"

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
		err := u.install(ctx, behind)
		u.cluster.noteInstall(u.Target.Node, err)

		return err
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
	u.outcome, u.phase = Assumed, finished

	return nil
}

func (u *update) install(ctx context.Context, behind *machineconfig.Config) error {
	config := u.change.Config

	if behind != nil && u.holdsKubelet(behind) {
		var err error

		config, err = u.wanted.WithKubeletImageOf(behind)
		if err != nil {
			return node.Errorf(u.Target, "%v", err)
		}
	}

	for range maxAttempts {
		var found *node.Unconfigured

		err := u.poll(ctx, func(ctx context.Context) (err error) {
			found, err = u.locate(ctx)

			return err
		})
		if err != nil || found == nil {
			return err
		}

		err = u.sendFirst(ctx, found, config)
		if errors.Is(err, errNotTaken) {
			continue
		} else if err != nil {
			return err
		}

		u.boot, u.failure = bootedByInstall, nil

		switch {
		case config != u.change.Config:
			u.phase = needsKubelet
		case u.outcome == Assumed:
			u.phase = finished
		default:
			u.outcome, u.phase = Done, finished
			u.logf(ctx, "done")
		}

		return nil
	}

	return u.errNeverTaken()
}

// locate gives nil for a machine that has a config. Where it has a maintenance address, a blank one at its own is not it.
func (u *update) locate(ctx context.Context) (*node.Unconfigured, error) {
	if (u.Maintenance == node.Address{}) {
		found, err := u.client.Locate(ctx, u.Fingerprints)

		return u.ifOwn(ctx, found, err)
	}

	_, err := visit(ctx, u.Member, func(ctx context.Context, c *node.Client) (node.Version, error) { return c.Version(ctx) })
	if !node.Is(err, node.Unreachable, node.Untrusted, node.Maintenance, node.EndpointMaintenance) {
		return nil, err
	}

	return u.atMaintenanceAddress(ctx)
}

func (j *job) errNeverTaken() error {
	return node.Errorf(j.Target, "the connection broke %d times before the node took the call", maxAttempts).WithHint("check the network, and apply again")
}

func (u *update) sendFirst(ctx context.Context, found *node.Unconfigured, config string) error {
	insecure, err := found.Dial(u.Fingerprints)
	if err != nil {
		return err
	}

	defer insecure.Close()

	if _, err = preflight(ctx, insecure, u.wanted); err != nil {
		return err
	}

	// What answers in maintenance mode after this is a failed install only if it is this machine.
	if u.learnHardware(ctx, insecure) != nil {
		return errNotTaken
	}

	if u.controlPlane() {
		defer u.cluster.begin(installingControlPlane)()
	}

	u.logf(ctx, "installing")
	u.dead.noteInstall(u.Target.Node)

	warnings, err := insecure.Apply(ctx, config, node.ApplyAuto)

	switch {
	case node.Is(err, node.WrongFingerprint, node.Refused):
		return errNotTaken // It changed since it was found, so look again.
	case err != nil && !node.IsRetryable(err):
		return err
	}

	u.outcome, u.installed = Uncertain, true
	u.relay(warnings)

	return u.awaitInstall(ctx, found, config, err != nil)
}

func (j *job) relay(warnings []string) {
	for _, warning := range warnings {
		j.warnf("%s", warning)
	}
}
