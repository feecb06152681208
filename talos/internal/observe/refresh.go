package observe

import (
	"context"
	"fmt"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/safety"
)

// Observation is what a refresh sees of one node.
type Observation struct {
	Maintenance    bool
	NodeID         string
	Hardware       node.Hardware // of a machine that has a config
	Active, Staged string        // "" if none
	StagedUnknown  bool          // Talos before 1.10 does not show a staged config
	PendingReboot  bool
	Release        node.Release // of a machine that has an Image
	Warnings       []string
	Unjoined       bool   // it is a control plane that has yet to join its running cluster
	Hostname       string // of one that there is a warning about
	Err            error  // it did not answer, or refused
}

// Observe reads the machine's configs within five seconds. Fingerprints only help to find a node: one that is back in
// maintenance mode has a new certificate.
func Observe(ctx context.Context, m Machine) Observation {
	seen, err := Ask(ctx, m, m.observe)
	// A silent address has used up its time, so the maintenance address gets its own.
	if node.Is(err, node.Unreachable) {
		var found *node.Unconfigured
		found, err = m.orAtMaintenanceAddress(ctx, err)
		seen = Observation{Maintenance: found != nil}
	}
	seen.Err = err
	return seen
}

// Refresh observes many machines. Once many nodes were silent and none answered, it gives up on the rest sooner.
func (r *Run) Refresh(ctx context.Context, machines ...Machine) []Observation {
	return parallel.Map(machines, func(m Machine) (seen Observation) {
		// Its own address is silent while it waits at the other one.
		if m.Maintenance.Host != "" {
			seen = Observe(ctx, m)
		} else {
			var err error
			seen, err = node.Refresh(ctx, &r.Silence, m.Target, m.Credentials, AnswerTimeout, m.observe)
			seen.Err = err
		}

		if r.NoteHostname(m.Target, seen.Hostname); m.NodeID != "" && node.Is(seen.Err, node.Unreachable) {
			r.NoteFaults(m.Target, safety.Faults{safety.Talos: node.Problem(seen.Err)})
		} else if seen.Unjoined {
			r.NoteFaults(m.Target, safety.Faults{safety.Etcd: Etcd{}.fault()})
		}
		return seen
	})
}

// NoteHostname keeps a node's name for messages.
func (r *Run) NoteHostname(target node.Target, hostname string) {
	if hostname != "" {
		r.hostnames.Store(target.String(), hostname)
	}
}

// Describe adds to the address of a node its hostname, if the run has heard that.
func (r *Run) Describe(address string) string {
	if hostname, known := r.hostnames.Load(address); known {
		return fmt.Sprintf("%s (%s)", hostname, address)
	}
	return address
}

// NoteFaults keeps what a refresh found wrong with a node, for the plan.
func (r *Run) NoteFaults(target node.Target, faults safety.Faults) { r.troubles.Store(target, faults) }

// FaultsAtRefresh are those of a known machine that was silent, had yet to join etcd, or was unwell after its config.
func (r *Run) FaultsAtRefresh(target node.Target) safety.Faults {
	stored, _ := r.troubles.Load(target)
	faults, _ := stored.(safety.Faults)
	return faults
}

func (m Machine) observe(ctx context.Context, c *node.Client) (Observation, error) {
	configs, err := c.Configs(ctx)
	// A refused certificate can show as a broken connection, so one more try often says more.
	if node.IsRetryable(err) && retry.Ended(ctx) == nil {
		configs, err = c.Configs(ctx)
	}
	if err != nil {
		found, err := c.FindUnconfigured(ctx, err, m.Fingerprints)
		found, err = m.IfOwn(ctx, found, err)
		return Observation{Maintenance: found != nil}, err
	}

	seen := Observation{Active: configs.Active, StagedUnknown: configs.SavedUnknown}
	pending, err := ReadPending(ctx, c, configs)
	if seen.PendingReboot = pending.Reboot(); pending.Staged {
		seen.Staged = configs.Saved
	}
	if err == nil && m.Image.IsSet() {
		seen.Release, err = c.Release(ctx)
	}
	if err != nil {
		return seen, err
	}
	if seen.NodeID, err = c.Identity(ctx); node.Ignore(err, node.NotFound, node.Unsupported) != nil {
		return seen, err
	}
	seen.Hardware, _ = c.Hardware(ctx) // Without it, state keeps what it has.

	if active, err := machineconfig.Parse(configs.Active); err == nil && active.Role() == machineconfig.ControlPlane {
		seen.Warnings, seen.Unjoined = m.JoinWarnings(ctx, c)
	}
	if seen.PendingReboot || seen.Unjoined {
		seen.Hostname, _ = c.KubernetesName(ctx) // It only sharpens a message.
	}
	return seen, nil
}
