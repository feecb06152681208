package rollout

import (
	"context"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
)

// Observation is what a refresh sees of one node.
type Observation struct {
	Maintenance    bool
	NodeID         string
	Hardware       node.Hardware // of a machine that has a config
	Active, Staged string        // "" if none
	StagedUnknown  bool          // Talos before 1.10 does not show a staged config
	Warnings       []string
	Err            error // it did not answer, or refused
}

// Observe reads the members' configs in parallel, giving each five seconds. Fingerprints only help to find a node:
// one that is back in maintenance mode has a new certificate.
func Observe(ctx context.Context, members []Member) []Observation {
	observations := make([]Observation, len(members))

	inParallel(members, func(i int, member Member) {
		seen, err := visit(ctx, member, func(ctx context.Context, c *node.Client) (Observation, error) {
			return observe(ctx, c, member)
		})

		// A silent address has used up its time, so the maintenance address gets its own.
		if node.Is(err, node.Unreachable) {
			var found *node.Unconfigured

			found, err = member.orAtMaintenanceAddress(ctx, err)
			seen = Observation{Maintenance: found != nil}
		}

		seen.Err = err
		observations[i] = seen
	})

	return observations
}

func observe(ctx context.Context, c *node.Client, member Member) (Observation, error) {
	configs, err := c.Configs(ctx)

	// A refused certificate can show as a broken connection, so one more try often says more.
	if node.IsRetryable(err) && retry.Ended(ctx) == nil {
		configs, err = c.Configs(ctx)
	}

	if err != nil {
		found, err := c.FindUnconfigured(ctx, err, member.Fingerprints)
		found, err = member.ifOwn(ctx, found, err)

		return Observation{Maintenance: found != nil}, err
	}

	seen := Observation{Active: configs.Active, StagedUnknown: configs.SavedUnknown}
	if configs.Saved != "" && !sameMeaning(configs.Saved, configs.Active) {
		seen.Staged = configs.Saved
	}

	seen.NodeID, err = c.Identity(ctx)
	if ignoring(err, node.NotFound, node.Unsupported) != nil {
		return seen, err
	}

	seen.Hardware, _ = c.Hardware(ctx) // Without it, state keeps what it has.

	if active, err := machineconfig.Parse(configs.Active); err == nil && active.Role() == machineconfig.ControlPlane {
		seen.Warnings = learnerWarnings(ctx, c)
	}

	return seen, nil
}

func sameMeaning(a, b string) bool {
	if a == b {
		return true
	}

	first, err := machineconfig.Parse(a)
	if err != nil {
		return false
	}

	second, err := machineconfig.Parse(b)

	return err == nil && len(first.ChangedPaths(second)) == 0
}

// fingerprintOf gives "" for what is no config.
func fingerprintOf(text string) string {
	config, err := machineconfig.Parse(text)
	if err != nil {
		return ""
	}

	return config.Fingerprint()
}

func readActive(ctx context.Context, c *node.Client) (*machineconfig.Config, error) {
	text, err := c.ReadActiveConfig(ctx)
	if err != nil {
		return nil, err
	}

	return parseActive(c, text)
}

func parseActive(c *node.Client, text string) (*machineconfig.Config, error) {
	config, err := machineconfig.Parse(text)
	if err != nil {
		return nil, node.Errorf(c.Target(), "cannot read what it runs: %v", err)
	}

	return config, nil
}
