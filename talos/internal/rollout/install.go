package rollout

import (
	"context"
	"errors"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
)

// admitNew deals with a node that is new to state: it installs one in maintenance mode, and assumes the best of a silent
// one that boots from user data. A configured node stays pending. With behind, an install takes that config's kubelet.
func (u *update) admitNew(ctx context.Context, behind *machineconfig.Config) error {
	switch {
	case u.change.Insecure:
		err := u.install(ctx, behind)
		u.cluster.uninstalled.Store(u.Target.Node, err)

		return err
	case u.change.MayBeAbsent:
		return u.lookOrAssume(ctx)
	default:
		return nil
	}
}

func (u *update) lookOrAssume(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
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

	return u.retryUntaken(func() error {
		var found *node.Unconfigured

		err := u.poll(ctx, func(ctx context.Context) (err error) {
			found, err = u.locate(ctx)

			return err
		})
		if err != nil || found == nil {
			return err
		}

		if err = u.sendFirst(ctx, found, config); err != nil {
			return err
		}

		switch u.booted = true; {
		case config != u.change.Config:
			u.phase = needsKubelet
		case u.Image.IsSet() && u.outcome != Assumed:
			u.phase = needsConfig // One that had Talos on its disk has run no installer.
		default:
			u.phase = finished
		}

		return nil
	})
}

// locate gives nil for a machine that has a config. Where it has a maintenance address, a blank one at its own is not it.
func (u *update) locate(ctx context.Context) (*node.Unconfigured, error) {
	if u.Maintenance.Host == "" {
		found, err := u.client.Locate(ctx, u.Fingerprints)

		return u.IfOwn(ctx, found, err)
	}

	_, err := observe.Get(ctx, u.Machine, (*node.Client).Version)
	if !node.Is(err, node.Unreachable, node.Untrusted, node.Maintenance, node.EndpointMaintenance) {
		return nil, err
	}

	return u.AtMaintenanceAddress(ctx)
}

func (u *update) sendFirst(ctx context.Context, found *node.Unconfigured, config string) error {
	insecure, err := found.Dial(u.Fingerprints)
	if err != nil {
		return err
	}

	defer insecure.Close()

	if _, err = preflight.FirstConfig(ctx, insecure, u.Machine, u.wanted); err != nil {
		return err
	}

	// What answers in maintenance mode after this is a failed install only if it is this machine.
	if u.learnHardware(ctx, insecure) != nil {
		return errNotTaken
	}

	if u.Image.IsSet() {
		disks, err := insecure.Disks(ctx)
		u.ranInstaller = err == nil && disks.System == ""
	}

	if u.controlPlane() {
		defer u.cluster.begin(installingControlPlane)()
	}

	u.logf(ctx, "installing")
	u.cluster.NoteInstall(u.Target.Node)

	replyLost, err := u.send(func() ([]string, error) { return insecure.Apply(ctx, config, node.ApplyAuto) })
	if node.Is(err, node.WrongFingerprint, node.Refused) {
		return errNotTaken // It changed since it was found, so look again.
	} else if err != nil {
		return err
	}

	u.installed = true

	return u.awaitInstall(ctx, found, config, replyLost)
}
