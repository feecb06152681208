package plan

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/rollout"
)

// forecast is what a plan can tell of one node. Its error is for what the apply is sure to refuse.
type forecast struct {
	rollout.Preview
	err error
}

// forecast dials only a node with a pending config, or that state does not know.
func (p *Planner) forecast(ctx context.Context, w Wanted) (f forecast) {
	if f.err = cmp.Or(p.checkRotation(ctx, w), checkArguments(w)); f.err != nil {
		return f
	}

	blank := false
	if draft := cmp.Or(w.Config, w.Draft); w.Insecure && draft != "" && w.Located() {
		if f, blank = previewInstall(ctx, w.Machine, draft); f.err != nil {
			return f
		}
	}

	if w.NodeID != "" && len(w.UserDisks) > 0 && !p.run.Silence.Covers(w.Target) {
		_, err := observe.Ask(ctx, w.Machine, func(ctx context.Context, c *node.Client) (struct{}, error) {
			return struct{}{}, rollout.Removal{Machine: w.Machine, UserDisks: w.UserDisks}.CheckDisks(ctx, c)
		})
		if node.Is(err, node.Failed) {
			return forecast{err: err}
		}
	}

	switch dialable := w.Target.Endpoint.Host != "" && w.Credentials.Cluster() != ""; {
	case w.NodeID != "" && p.run.Silence.Covers(w.Target):
		// The refresh has just waited for it, and state knows the machine.
	case dialable && w.Pending && w.Config != "":
		preview, err := p.run.Preview(ctx, w.Change, p.upgradeOf(w.Machine))
		preview.Warnings = append(f.Warnings, preview.Warnings...)
		return forecast{preview, err}
	case dialable && (w.New || w.Pending) && w.NodeID == "":
		if f.NodeID = observe.NodeIDOf(ctx, w.Machine); f.NodeID != "" && !w.Pending && w.Config != "" {
			f.Warnings = append(f.Warnings, previewDeferred(ctx, w)...)
		}
	}

	if risk := w.UnaskedRisk(w.New); w.Pending && !blank && risk != "" && mayBeRunning(ctx, w) {
		f.Warnings = append(f.Warnings, Describe(w.Target)+": "+risk+"; the plan does not know enough to ask it")
	}
	return f
}

// checkArguments needs no node. A component with a flag or feature gate that its version has removed does not start.
func checkArguments(w Wanted) error {
	if !w.Pending {
		return nil
	}
	// An unknown config is checked when the apply plans it again.
	if config, err := machineconfig.Parse(cmp.Or(w.Config, w.Draft)); err == nil {
		if problems := config.RemovedArguments(); len(problems) > 0 {
			return fmt.Errorf("%s: %s; Kubernetes would not start, so take that out of the patch", Describe(w.Target), strings.Join(problems, "; "))
		}
	}
	return nil
}

// previewInstall needs no credentials, so it also serves a cluster whose secrets are yet to be made. It reports
// whether it found the machine in maintenance mode.
func previewInstall(ctx context.Context, m observe.Machine, draft string) (f forecast, blank bool) {
	// A silent address costs the plan its five seconds later too.
	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout/2)
	defer cancel()

	found, _ := node.FindAt(ctx, cmp.Or(m.Maintenance, m.Target.Node))
	if found == nil || found.Expect(ctx, m.Hardware) != nil {
		return f, false
	}

	// The fingerprint changes with each boot, so a wrong one is the apply's to report.
	if client, err := found.Dial(m.Fingerprints); err == nil {
		defer client.Close()

		config, err := machineconfig.Parse(draft)
		if err != nil {
			return forecast{err: err}, true
		}
		f.Warnings, f.err = preflight.FirstConfig(ctx, client, m, config)
	}
	return f, true
}

// mayBeRunning is false for a new node of a cluster that seems not to exist yet: the plan has neither its config nor
// its credentials, and no configured machine answers.
func mayBeRunning(ctx context.Context, w Wanted) bool {
	if !w.New || w.Config != "" || w.Credentials.Cluster() != "" {
		return true
	}

	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout/2)
	defer cancel()

	return w.Located() && node.IsConfigured(ctx, node.Target{Endpoint: cmp.Or(w.Target.Endpoint, w.Target.Node), Node: w.Target.Node})
}

// previewDeferred is for a running node that this apply enters into state without sending it its config.
func previewDeferred(ctx context.Context, w Wanted) []string {
	active, activeErr := observe.Ask(ctx, w.Machine, observe.ActiveConfig)
	wanted, wantedErr := machineconfig.Parse(w.Config)
	// The next plan reports both errors.
	if activeErr != nil || wantedErr != nil || len(active.ChangedPaths(wanted)) == 0 {
		return nil
	}
	return []string{Describe(w.Target) + ": runs another config; this apply leaves it alone, and the next will change these paths: " +
		rollout.ListPaths(active.ChangedPaths(wanted))}
}
