package talostest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
)

var systemVolumes = []string{constants.StatePartitionLabel, constants.EphemeralPartitionLabel, constants.MetaPartitionLabel}

func (machineService) Reset(ctx context.Context, request *machine.ResetRequest) (*machine.ResetResponse, error) {
	c, actor := callOf(ctx), newUUID()
	n := c.node

	if err := c.inspect(func() error { return n.checkReset(request) }); err != nil {
		return nil, err
	}

	seq := sequence{
		name: "reset", actor: actor, stage: runtime.MachineStageResetting, powerOff: !request.GetReboot(),
		finish: func() { n.wipeAsAsked(request) },
	}

	switch {
	case c.release.inContainer():
		seq.powerOff, seq.finish = true, nil
	case request.GetGraceful():
		seq.prepare = n.leaveEtcdForReset
	}

	return &machine.ResetResponse{Messages: []*machine.Reset{{ActorId: actor}}}, c.update(func() error {
		n.report(EventReset)
		n.run(seq)

		return nil
	})
}

func (n *Node) checkReset(request *machine.ResetRequest) error {
	for _, device := range request.GetUserDisksToWipe() {
		switch {
		case request.GetMode() == machine.ResetRequest_SYSTEM_DISK:
			return errors.New("reset failed: invalid input, wipe mode SYSTEM_DISK doesn't support UserDisksToWipe parameter")
		case device == n.systemDisk:
			return fmt.Errorf("reset user disk failed: device %s is the system disk", device)
		case n.writableDisk(device) != device:
			return fmt.Errorf("reset user disk failed: device %s wasn't found", device)
		}
	}

	for _, volume := range request.GetSystemPartitionsToWipe() {
		switch {
		case request.GetMode() == machine.ResetRequest_USER_DISKS:
			return errors.New("reset failed: invalid input, wipe mode USER_DISKS doesn't support SystemPartitionsToWipe parameter")
		case volume.GetLabel() == constants.EtcdDataVolumeID && n.hasEtcdPartition():
		case !slices.Contains(systemVolumes, volume.GetLabel()):
			return fmt.Errorf("failed to get volume status with label %q: it doesn't exist", volume.GetLabel())
		case n.release.inContainer():
			return fmt.Errorf("failed to reset: volume %q is not located", volume.GetLabel())
		}
	}

	return nil
}

func (n *Node) wipeAsAsked(request *machine.ResetRequest) {
	volumes, holdsEtcd := request.GetSystemPartitionsToWipe(), constants.EphemeralPartitionLabel
	if n.hasEtcdPartition() {
		holdsEtcd = constants.EtcdDataVolumeID
	}

	if len(volumes) == 0 && request.GetMode() != machine.ResetRequest_USER_DISKS {
		n.wipeState()
		n.wipeEphemeral()
		n.installed, n.fallbackRelease = false, nil

		if n.bootsInstaller {
			n.nextRelease = n.bootMedium
		}
	}

	n.wipedDisks = append(n.wipedDisks, request.GetUserDisksToWipe()...)

	for _, volume := range volumes {
		switch {
		case !volume.GetWipe():
		case volume.GetLabel() == constants.StatePartitionLabel:
			n.wipeState()
		case volume.GetLabel() == holdsEtcd:
			n.wipeEphemeral()
		}
	}
}

func (n *Node) wipeState() {
	n.saved, n.active, n.staged, n.identity, n.inService = nil, nil, false, "", false
}

func (n *Node) wipeEphemeral() {
	if n.member != nil {
		n.member.node = nil
	}

	n.member, n.apiServerVersion, n.servedKubernetes, n.kubeletIssuer = nil, nil, false, authority{}
}

// Installed reports whether Talos is on the node's disk. A reset of the whole system disk removes it.
func (n *Node) Installed() bool { return read(n.network, func() bool { return n.installed }) }

// WipedDisks gives the user disks that resets have wiped.
func (n *Node) WipedDisks() []string {
	return read(n.network, func() []string { return slices.Clone(n.wipedDisks) })
}
