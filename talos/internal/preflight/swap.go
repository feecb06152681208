package preflight

import (
	"context"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// HintSwap is the way out for a resource that gets a new address, and may not reset the machine at its old one.
const HintSwap = "if resources trade machines, set reset_on_destroy = false in the same edit; " +
	"to wipe it, replace this resource, with -replace or replace_triggered_by"

// ErrForeignSuccessor refuses the reset of a swap whose new machine the resource did not install.
func ErrForeignSuccessor(old, successor node.Target) error {
	return node.Errorf(old, "was not reset, because this resource did not install node %s, which takes its place and may be another's", successor).
		WithHint(HintSwap)
}

// Swap refuses a swap that may not reset, before the new machine is changed, if both already run.
func Swap(ctx context.Context, old, successor observe.Machine) error {
	if !observe.Answers(ctx, old) {
		return nil
	}

	if id := observe.NodeIDOf(ctx, successor); id != "" && id != observe.NodeIDOf(ctx, old) {
		return ErrForeignSuccessor(old.Target, successor.Target)
	}

	return nil
}
