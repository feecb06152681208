package talostest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

	n.network.update(func() {
		n.nextRelease, n.fallbackRelease = n.asInstalled(target), new(n.release)
		n.release = n.nextRelease
	})

	return nil
}

// runInstaller writes the target to the disk, for the next boot.
func (n *Node) runInstaller(target release) error {
	if err := target.checkUpgradeFrom(n.release); err != nil {
		return fmt.Errorf("pre-flight checks failed: %w", err)
	}

	switch {
	case n.faults[InstallerFails]:
		return errDiskFull
	case !n.faults[RollsBack]:
		n.nextRelease, n.fallbackRelease = n.asInstalled(target), new(n.release)
	}

	return nil
}

func (machineService) Upgrade(ctx context.Context, request *machine.UpgradeRequest) (*machine.UpgradeResponse, error) {
	c, actor := callOf(ctx), newUUID()
	n := c.node

	if err := c.requireMachine(); err != nil {
		return nil, err
	}

	target, err := n.pull(request.GetImage())
	if err != nil {
		return nil, fmt.Errorf("error validating installer image %q: %w", request.GetImage(), err)
	}

	// The upgrade lock is in etcd, whose client waits for a member for as long as the caller does.
	if err = n.network.await(ctx, func() bool { return !n.installed || !n.checksEtcd(request) || n.reachesQuorum() }); err != nil {
		return nil, err
	}

	reply := &machine.UpgradeResponse{Messages: []*machine.Upgrade{{Ack: "Upgrade request received", ActorId: actor}}}

	return reply, c.update(func() error {
		if !n.installed {
			return status.Error(codes.FailedPrecondition, "Talos is not installed")
		}

		if err := n.checkEtcdForUpgrade(request); err != nil {
			return err
		}

		n.run(sequence{name: "upgrade", actor: actor, stage: runtime.MachineStageUpgrading, prepare: func(ctx context.Context) error {
			if err := sleep(ctx, n.installTime); err != nil {
				return err
			}

			return c.update(func() error { return n.runInstaller(target) })
		}})

		return nil
	})
}

func (n *Node) checksEtcd(request *machine.UpgradeRequest) bool {
	waived := request.GetForce() || request.GetPreserve() && n.release.backported(9, 4)

	return n.controlPlane() && !waived
}

func (n *Node) reachesQuorum() bool {
	cluster := n.knownCluster()

	return cluster != nil && cluster.hasQuorum()
}

func (n *Node) checkEtcdForUpgrade(request *machine.UpgradeRequest) error {
	if !n.checksEtcd(request) {
		return nil
	}

	if !n.reachesQuorum() {
		return fmt.Errorf("failed to acquire upgrade mutex: %w", errNoLeader)
	}

	cluster := n.knownCluster()

	const refusal = "error validating etcd for upgrade: "

	switch count := len(cluster.members); {
	case count == 1 && !n.release.since(8) && !request.GetPreserve():
		return errors.New(refusal + "only 1 etcd member found; assuming this is not an HA setup and refusing to upgrade")
	case count == 2:
		return errors.New(refusal + "etcd member count(2) is insufficient to maintain quorum if upgrade commences")
	}

	for _, member := range cluster.members {
		if !member.votes() {
			return fmt.Errorf(refusal+"etcd member %016x is not healthy; all members must be healthy to perform an upgrade", member.id)
		}
	}

	return nil
}

func (machineService) Rollback(ctx context.Context, _ *machine.RollbackRequest) (*machine.RollbackResponse, error) {
	c := callOf(ctx)
	n := c.node

	return &machine.RollbackResponse{Messages: []*machine.Rollback{{}}}, c.update(func() error {
		if err := c.requireMachine(); err != nil {
			return err
		}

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

	send := func(progress *machine.LifecycleServiceInstallProgress) error {
		return stream.Send(&machine.LifecycleServiceUpgradeResponse{Progress: progress})
	}

	write := func(output string) error {
		for chunk := range slices.Chunk([]byte(output), installerChunk) {
			if err := send(&machine.LifecycleServiceInstallProgress{
				Response: &machine.LifecycleServiceInstallProgress_Message{Message: string(chunk)},
			}); err != nil {
				return err
			}
		}

		return nil
	}

	if err := errors.Join(write(acrossChunks("running Talos installer "+target.tag())), sleep(stream.Context(), n.installTime)); err != nil {
		return err
	}

	line, exitCode := "installation of "+target.tag()+" complete", int32(0)

	if err := c.update(func() error { return n.runInstaller(target) }); err != nil {
		line, exitCode = "Error: "+err.Error(), 1
	}

	if err := write(acrossChunks(line)); err != nil {
		return err
	}

	return send(&machine.LifecycleServiceInstallProgress{Response: &machine.LifecycleServiceInstallProgress_ExitCode{ExitCode: exitCode}})
}

// installerChunk is the most that Talos sends of an installer's output at a time, wherever its lines end.
const installerChunk = 512

// acrossChunks puts other output before a line, so that a chunk ends just short of the line's end.
func acrossChunks(line string) string {
	const overhang = 4

	progress := strings.Repeat("copying boot assets\n", installerChunk)
	length := installerChunk - (len(line)-overhang)%installerChunk

	return progress[len(progress)-length:] + line + "\n"
}

func (c *call) beginInstall(image pulledImage) error {
	if err := c.requireMachine(); err != nil {
		return err
	}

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
