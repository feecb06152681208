package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"terraform-provider-talos/talos/internal/node"
)

// maxListedPaths keeps a warning readable when a node's config is far from the wanted one.
const maxListedPaths = 20

// Preview says what Apply would do to the nodes that answer within five seconds: which will reboot, and which paths
// change on a node that is new to state. Its error is for what a node is sure to refuse. It changes nothing.
func Preview(ctx context.Context, changes []Change) (warnings []string, err error) {
	coordinator := NewCoordinator(1)
	found, errs := make([][]string, len(changes)), make([]error, len(changes))

	inParallel(changes, func(i int, change Change) {
		u, err := coordinator.newUpdate(change, Request{})
		if err != nil {
			errs[i] = err

			return
		}

		defer u.client.Close()

		errs[i] = u.preview(ctx)
		found[i] = u.warnings
	})

	for _, some := range found {
		warnings = append(warnings, some...)
	}

	return warnings, errors.Join(errs...)
}

func (u *update) preview(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	s, err := u.assess(ctx, false)

	switch {
	case node.Is(err, node.Rejected, node.NeedsReboot), errors.As(err, new(verdict)):
		return err
	case err != nil || s == nil:
		return nil // A refresh reports nodes that cannot be asked, and by the apply they may answer.
	}

	if u.change.MayBeAbsent && len(s.paths) > 0 {
		listed := strings.Join(s.paths[:min(len(s.paths), maxListedPaths)], ", ")
		if more := len(s.paths) - maxListedPaths; more > 0 {
			listed += fmt.Sprintf(" and %d more", more)
		}

		u.warnf("runs another config, and these paths will change: %s", listed)
	}

	if s.reboots {
		u.warnf("will reboot to take this change")
	}

	return nil
}

// verdict is an error about the change itself, rather than about the state that the node happens to be in.
type verdict struct{ error }

func (v verdict) Unwrap() error { return v.error }
