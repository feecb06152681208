package talostest

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const bootIDPath = "/proc/sys/kernel/random/boot_id"

// machineService serves every node: the node in question is in the call's context.
type machineService struct {
	machine.UnimplementedMachineServiceServer
}

func (machineService) Version(ctx context.Context, _ *emptypb.Empty) (*machine.VersionResponse, error) {
	c := callOf(ctx)

	return &machine.VersionResponse{Messages: []*machine.Version{{
		Version:  &machine.VersionInfo{Tag: c.release.tag(), Sha: "simulated", Os: "linux", Arch: "amd64"},
		Platform: &machine.PlatformInfo{Name: c.release.platform, Mode: c.release.mode()},
		Features: &machine.FeaturesInfo{Rbac: read(c.node.network, c.node.enforcesRoles)},
	}}}, nil
}

func (machineService) Hostname(ctx context.Context, _ *emptypb.Empty) (*machine.HostnameResponse, error) {
	return &machine.HostnameResponse{Messages: []*machine.Hostname{{Hostname: callOf(ctx).node.Hostname()}}}, nil
}

func (machineService) Read(request *machine.ReadRequest, stream grpc.ServerStreamingServer[common.Data]) error {
	if request.GetPath() == kubeletCertificatePath {
		return sendKubeletCertificate(stream)
	}

	if request.GetPath() != bootIDPath {
		return fmt.Errorf("stat %s: no such file or directory", request.GetPath())
	}

	return stream.Send(&common.Data{Bytes: []byte(callOf(stream.Context()).boot.id + "\n")})
}

// List knows etcd's data directory alone.
func (machineService) List(request *machine.ListRequest, stream grpc.ServerStreamingServer[machine.FileInfo]) error {
	c, root := callOf(stream.Context()), path.Clean("/"+request.GetRoot())
	entries, made := []string{"."}, c.boot.began.Add(-time.Minute)

	err := c.inspect(func() error {
		if root != constants.EtcdDataPath || !c.node.controlPlane() || !c.boot.servicesUp {
			return fmt.Errorf("lstat %s: no such file or directory", root)
		}

		if c.node.member != nil {
			entries = append(entries, "member")
		}

		// A real reboot takes longer than the second to which the API gives times.
		if c.boot.etcd.joined {
			made = c.boot.began
		}

		return nil
	})
	if err != nil {
		return err
	}

	for _, entry := range entries {
		if err = stream.Send(&machine.FileInfo{Name: path.Join(root, entry), RelativeName: entry, IsDir: true, Modified: made.Unix()}); err != nil {
			return err
		}
	}

	return nil
}

func (machineService) Reboot(ctx context.Context, _ *machine.RebootRequest) (*machine.RebootResponse, error) {
	c, actor := callOf(ctx), newUUID()

	return &machine.RebootResponse{Messages: []*machine.Reboot{{ActorId: actor}}}, c.update(func() error {
		if err := c.requireMachine(); err != nil {
			return err
		}

		c.node.reboot(actor)

		return nil
	})
}

func (machineService) Shutdown(ctx context.Context, _ *machine.ShutdownRequest) (*machine.ShutdownResponse, error) {
	c, actor := callOf(ctx), newUUID()

	return &machine.ShutdownResponse{Messages: []*machine.Shutdown{{ActorId: actor}}}, c.update(func() error {
		if err := c.requireMachine(); err != nil {
			return err
		}

		c.node.run(sequence{name: "shutdown", actor: actor, stage: runtime.MachineStageShuttingDown, powerOff: true})

		return nil
	})
}

// requireControlPlane is called under the lock.
func (n *Node) requireControlPlane(api string) error {
	if !n.controlPlane() {
		return status.Errorf(codes.Unimplemented, "%s is only available on control plane nodes", api)
	}

	return nil
}

// requireMachine refuses what a container cannot do.
func (c *call) requireMachine() error {
	if c.release.inContainer() {
		return status.Error(codes.FailedPrecondition, "method is not supported in container mode")
	}

	return nil
}

// controlPlaneConfig returns the active config, or the refusal of a node that is no control plane.
func (c *call) controlPlaneConfig(api string) (cfg *machineConfig, err error) {
	err = c.inspect(func() error {
		cfg = c.node.active

		return c.node.requireControlPlane(api)
	})

	return cfg, err
}
