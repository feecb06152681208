package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/safety"
)

// UpgradeRequest asks that a node run an installer image.
type UpgradeRequest struct {
	preflight.Upgrade
	Drain      bool
	RebootMode node.RebootMode
	Timeout    time.Duration
}

// Upgrade brings a node to the image, unless it is there, and gives the release that it then runs.
func (c *Coordinator) Upgrade(ctx context.Context, request UpgradeRequest) (node.Release, Report, error) {
	jobs, summary, err := c.newJobs([]observe.Machine{request.Machine}, request.Timeout)
	if err != nil {
		return node.Release{}, summary, err
	}

	ctx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()

	u := newUpgrade(jobs[0], request)
	u.rebootMode = request.RebootMode

	if u.err = u.poll(ctx, u.assess); u.err == nil {
		if u.outcome == Done && u.Drain {
			u.uncordonLeftover(ctx)
		}

		u.err = u.explain(u.restart(ctx, u.operation()))
	}

	summary, err = report(u.job)

	return u.running, summary, err
}

// upgrade brings a node to its image.
type upgrade struct {
	*job
	UpgradeRequest
	before, running node.Release
	forecast        []string
	// stepwise is set if the pull, the install and the reboot are calls of their own. Then pulled is the node's name for
	// the image, and announced the version that its installer named.
	stepwise  bool
	pulled    string
	announced node.Version
	// failure is what an older node reported before it went down.
	failure   func() string
	explained bool
}

func newUpgrade(j *job, request UpgradeRequest) *upgrade {
	return &upgrade{job: j, UpgradeRequest: request, failure: func() string { return "" }}
}

// operation drains before the installer runs, unlike talosctl: a drain that then failed would leave a system installed
// that starts at whichever reboot comes next.
func (u *upgrade) operation() operation {
	return operation{
		effect: safety.Effect{Paths: []string{u.Image.String()}, Reboots: true}, assess: u.assess, verify: u.verify,
		prepare: slices.Concat([]func(context.Context) error{u.pull}, u.drain(u.Drain, "upgraded"), []func(context.Context) error{u.install}),
		commit: func(ctx context.Context, before *baseline) error {
			return u.awaitReboot(ctx, before, u.start(ctx, before))
		},
	}
}

// explain adds what an older node reported before it went down.
func (u *upgrade) explain(err error) error {
	if failure := u.failure(); err != nil && failure != "" && !u.explained {
		return fmt.Errorf("%w\nBefore that, %s", err, failure)
	}

	return err
}

func (u *upgrade) assess(ctx context.Context) (err error) {
	// Once the installer may have run, the node is to reboot whatever it says.
	if u.pulled != "" {
		return nil
	}

	if u.running, err = u.client.Release(ctx); node.Is(err, node.Maintenance) {
		return node.Errorf(u.Target, "is in maintenance mode").WithHint("add depends_on for the resource that gives it its config")
	} else if err != nil {
		return err
	}

	if u.before = u.running; u.Reached(u.running) {
		u.outcome = Done

		return nil
	}

	configs, err := preflight.BootConfigs(ctx, u.client)
	if err != nil {
		return err
	}

	return u.check(ctx, configs...)
}

// check takes the configs of preflight's Check, and chooses the API.
func (u *upgrade) check(ctx context.Context, configs ...*machineconfig.Config) (err error) {
	if u.forecast, err = u.Check(ctx, u.client, u.before, configs...); err != nil {
		return invalid{err}
	}

	// Only the older call hands the config's kernel arguments to the installer, and only GRUB takes them.
	if u.stepwise = u.before.Version.HasLifecycleService(); u.stepwise && configs[0].PassesKernelArgs() {
		platform, err := u.client.Platform(ctx)
		u.stepwise = platform.UKI

		return err
	}

	return nil
}

func (u *upgrade) pull(ctx context.Context) error {
	u.logf(ctx, "upgrading from %s", u.before)

	if !u.stepwise {
		return nil
	}

	return node.Poll(ctx, func(ctx context.Context) (err error) {
		u.pulled, err = u.client.Pull(ctx, u.Image)

		return err
	})
}

func (u *upgrade) install(ctx context.Context) (err error) {
	if u.stepwise {
		u.announced, err = u.client.Install(ctx, u.pulled)
	}

	return err
}

// start makes the call that takes the node down. It follows the events of an older one until ctx ends.
func (u *upgrade) start(ctx context.Context, before *baseline) error {
	limited, cancel := context.WithTimeout(ctx, u.timeout)
	defer cancel()

	if u.stepwise {
		return u.client.Reboot(limited, u.rebootMode)
	}

	u.failure = u.client.WatchUpgrade(ctx)

	// Talos's own check waits for an etcd that is not there, and the rules have made the same one.
	return u.client.Upgrade(limited, u.before.Version, u.Image, u.rebootMode, before.ControlPlane && !before.Etcd.Votes())
}

func (u *upgrade) verify(ctx context.Context, _ *baseline) (err error) {
	if u.running, err = u.client.Release(ctx); err != nil {
		return err
	}

	err = u.judge()
	u.explained = err != nil

	return err
}

// judge says why the node, back from its reboot, does not run the image.
func (u *upgrade) judge() error {
	const logs = "its console, or `talosctl dmesg --follow` during another attempt, shows why"

	unchanged := u.running == u.before
	asAnnounced := u.announced == "" || node.Image{Version: u.announced, Custom: true}.Allows(u.running)
	tagLied := u.announced != "" && u.Image.Version != "" && u.announced != u.Image.Version

	switch {
	case u.failure() != "":
		return node.Errorf(u.Target, "%s, and the node came back with %s", u.failure(), u.running).WithHint(logs)
	case unchanged && (!asAnnounced || !u.Image.Allows(u.running) && !tagLied):
		return node.Errorf(u.Target, "rolled back: it installed %s, but came back with %s", u.Image, u.running).WithHint(logs)
	case !asAnnounced || !u.Image.Allows(u.running):
		return node.Errorf(u.Target, "runs %s, which is not what the name %s says", u.running, u.Image).
			WithHint("make the tag and the schematic agree with the image")
	case unchanged && u.Image.Version == "" && u.announced == "":
		return node.Errorf(u.Target, "came back with %s: it rolled back, or that is what %s holds", u.running, u.Image).
			WithHint("to tell which, put the version in image, as NAME:VERSION@DIGEST")
	default:
		return nil
	}
}
