package talostest

import (
	"context"
	"errors"
	"fmt"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/siderolabs/talos/pkg/machinery/config/types/block/blockhelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// metalMode is the platform that configs are validated for.
type metalMode struct{ installed bool }

func (metalMode) String() string          { return "metal" }
func (metalMode) InContainer() bool       { return false }
func (m metalMode) RequiresInstall() bool { return !m.installed }

// validate parses the request's config into a.next, and checks it as the node's release would.
func (a *application) validate(ctx context.Context) (warnings []string, err error) {
	invalid := a.codeSince(3, codes.InvalidArgument)

	tolerated := nothingUnknown
	if a.release.since(newestKnownMinor + 1) {
		tolerated = unknownKinds
	}

	if a.next, err = parseConfig(string(a.request.GetData()), tolerated); err != nil {
		if a.oldMaintenance() {
			return nil, fmt.Errorf("failed to parse config: %w", err)
		}

		return nil, status.Error(invalid, err.Error())
	}

	if !a.maintenance && a.next.provider.RawV1Alpha1() == nil {
		return nil, status.Error(invalid,
			"the applied machine configuration doesn't contain v1alpha1 config, did you mean to patch the machine config instead?")
	}

	if warnings, err = a.next.provider.Validate(metalMode{installed: a.installed}); err != nil {
		return nil, status.Error(invalid, err.Error())
	}

	if !a.next.complete {
		return warnings, nil
	}

	if err = errors.Join(a.checkDiskSelector(ctx), a.checkKubernetesImages()); err != nil {
		return nil, status.Error(invalid, err.Error())
	}

	if a.release.since(10) && len(a.next.provider.Machine().Install().Extensions()) > 0 {
		warnings = append(warnings, ".machine.install.extensions is deprecated")
	}

	return warnings, nil
}

func (a *application) checkDiskSelector(ctx context.Context) error {
	if a.installed || !a.release.since(9) {
		return nil
	}

	selector, err := a.next.provider.Machine().Install().DiskMatchExpression()
	if err != nil || selector == nil {
		return err
	}

	inventory := state.WrapCore(inmem.NewState(block.NamespaceName))

	for _, disk := range a.node.diskResources() {
		if err = inventory.Create(ctx, disk); err != nil {
			return err
		}
	}

	matched, err := blockhelpers.MatchDisks(ctx, inventory, selector)
	if err == nil && len(matched) == 0 {
		return fmt.Errorf("no disks matched the expression: %s", selector)
	}

	return err
}

func (a *application) checkKubernetesImages() error {
	if !a.release.since(11) {
		return nil
	}

	problems := []error{a.checkKubernetesImage("kubelet", a.next.kubeletImage)}

	if a.next.controlPlane {
		for i, image := range a.next.podImages {
			problems = append(problems, a.checkKubernetesImage(podNames[i], image))
		}
	}

	return errors.Join(problems...)
}

func (a *application) checkKubernetesImage(component, image string) error {
	version := imageVersion(image)
	if version == nil {
		return fmt.Errorf("%s image is not valid: failed to parse Kubernetes version from image reference %q", component, image)
	}

	if err := a.release.checkKubernetes(*version); err != nil {
		return fmt.Errorf("%s image is not valid: %w", component, err)
	}

	return nil
}
