package talostest

import (
	"context"
	"errors"
	"fmt"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Upgrade switches the node to an installer image's version and schematic at
// once, without a reboot, as if someone had upgraded it by hand some time ago.
func (n *Node) Upgrade(image string) error {
	target, err := n.network.resolveInstaller(image)
	if err != nil {
		return err
	}

	n.network.update(func() { n.release, n.nextRelease, n.fallbackRelease = target, target, new(n.release) })

	return nil
}

// runInstaller writes the target to the disk, for the next boot.
func (n *Node) runInstaller(target release) error {
	if err := target.checkUpgradeFrom(n.release); err != nil {
		return fmt.Errorf("pre-flight checks failed: %w", err)
	}

	switch {
	case n.faults[InstallerFails]:
		return errors.New("failed to install bootloader: no space left on device")
	case !n.faults[RollsBack]:
		n.nextRelease, n.fallbackRelease = target, new(n.release)
	}

	return nil
}

func (machineService) Upgrade(ctx context.Context, request *machine.UpgradeRequest) (*machine.UpgradeResponse, error) {
	c, actor := callOf(ctx), newUUID()
	n := c.node

	target, err := n.pull(request.GetImage())
	if err != nil {
		return nil, fmt.Errorf("error validating installer image %q: %w", request.GetImage(), err)
	}

	reply := &machine.UpgradeResponse{Messages: []*machine.Upgrade{{Ack: "Upgrade request received", ActorId: actor}}}

	return reply, c.update(func() error {
		if !n.installed {
			return status.Error(codes.FailedPrecondition, "Talos is not installed")
		}

		if err := n.checkEtcdForUpgrade(request); err != nil {
			return err
		}

		n.run(sequence{name: "upgrade", actor: actor, stage: runtime.MachineStageUpgrading, prepare: func(context.Context) error {
			return c.update(func() error { return n.runInstaller(target) })
		}})

		return nil
	})
}

func (n *Node) checkEtcdForUpgrade(request *machine.UpgradeRequest) error {
	if !n.controlPlane() || request.GetForce() || request.GetPreserve() && n.release.backported(9, 4) {
		return nil
	}

	cluster := n.knownCluster()
	if cluster == nil || !cluster.hasQuorum() {
		return errors.New("failed to acquire upgrade mutex: context deadline exceeded")
	}

	const refusal = "error validating etcd for upgrade: "

	switch count := len(cluster.members); {
	case count == 1 && !n.release.since(8) && !request.GetPreserve():
		return errors.New(refusal + "only 1 etcd member found; assuming this is not an HA setup and refusing to upgrade")
	case count == 2:
		return errors.New(refusal + "etcd member count(2) is insufficient to maintain quorum if upgrade commences")
	}

	for _, member := range cluster.members {
		if !member.up() {
			return fmt.Errorf(refusal+"etcd member %016x is not healthy; all members must be healthy to perform an upgrade", member.id)
		}
	}

	return nil
}

func (machineService) Rollback(ctx context.Context, _ *machine.RollbackRequest) (*machine.RollbackResponse, error) {
	c := callOf(ctx)
	n := c.node

	return &machine.RollbackResponse{Messages: []*machine.Rollback{{}}}, c.update(func() error {
		if n.fallbackRelease == nil {
			return errors.New("cannot rollback: there is no previous boot entry")
		}

		n.nextRelease, n.fallbackRelease = *n.fallbackRelease, new(n.nextRelease)
		n.reboot("")

		return nil
	})
}

type lifecycleService struct {
	machine.UnimplementedLifecycleServiceServer
}

// Upgrade only installs: pulling, checking etcd, draining and rebooting are left to the caller.
func (lifecycleService) Upgrade(request *machine.LifecycleServiceUpgradeRequest, stream grpc.ServerStreamingServer[machine.LifecycleServiceUpgradeResponse]) error {
	c := callOf(stream.Context())
	n := c.node
	image := pulledImage{request.GetContainerd().GetDriver(), request.GetContainerd().GetNamespace(), request.GetSource().GetImageName()}

	if err := c.update(func() error { return c.beginInstall(image) }); err != nil {
		return err
	}

	defer n.network.update(func() { c.boot.installing = false })

	target := read(n.network, func() release { return c.boot.pulled[image] })

	err := stream.Send(&machine.LifecycleServiceUpgradeResponse{Progress: &machine.LifecycleServiceInstallProgress{
		Response: &machine.LifecycleServiceInstallProgress_Message{Message: "running Talos installer " + target.tag()},
	}})
	if err != nil {
		return err
	}

	if err = sleep(stream.Context(), n.pause); err != nil {
		return err
	}

	line, exitCode := "installation of "+target.tag()+" complete", int32(0)

	if err = c.update(func() error { return n.runInstaller(target) }); err != nil {
		line, exitCode = "Error: "+err.Error(), 1
	}

	for _, progress := range []*machine.LifecycleServiceInstallProgress{
		{Response: &machine.LifecycleServiceInstallProgress_Message{Message: line}},
		{Response: &machine.LifecycleServiceInstallProgress_ExitCode{ExitCode: exitCode}},
	} {
		if err = stream.Send(&machine.LifecycleServiceUpgradeResponse{Progress: progress}); err != nil {
			return err
		}
	}

	return nil
}

func (c *call) beginInstall(image pulledImage) error {
	_, pulled := c.boot.pulled[image]

	switch {
	case c.boot.installing:
		return status.Error(codes.FailedPrecondition, "another installation/upgrade is already in progress")
	case !c.node.installed:
		return status.Error(codes.FailedPrecondition, "machine is not installed")
	case image.name == "":
		return status.Error(codes.InvalidArgument, "installer image name is required")
	case !pulled:
		return status.Errorf(codes.Internal, "upgrade failed: installer image %q not found in containerd store", image.name)
	}

	c.boot.installing = true

	return nil
}
