package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"

	"terraform-provider-talos/talos/internal/version"
)

var (
	machineStatuses = resourceType{"runtime", "MachineStatuses.runtime.talos.dev"}
	versions        = resourceType{"runtime", "Versions.runtime.talos.dev"}
	identities      = resourceType{"cluster", "Identities.cluster.talos.dev"}
)

// Version is a Talos release, such as "v1.13.9".
type Version string

// AtLeast reports whether the release is of that minor version or a later one. A build with no number counts as new.
func (v Version) AtLeast(major, minor uint64) bool {
	has := version.Parse(string(v))

	return !version.Known(has) || has.GTE(semver.Version{Major: major, Minor: minor})
}

// Version gives the Talos release that the node runs.
func (c *Client) Version(ctx context.Context) (Version, error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (Version, error) {
		reply, err := talos.Version(ctx)

		return Version(only(reply.GetMessages()).GetVersion().GetTag()), err
	})
}

// MaintenanceVersion is Version for a node in maintenance mode, where 1.10 to 1.12 have it only as a resource.
func (c *Client) MaintenanceVersion(ctx context.Context) (Version, error) {
	if running, err := c.Version(ctx); err == nil {
		return running, nil
	}

	spec, err := getSpec[struct{ Version Version }](ctx, c, versions, "version")

	return spec.Version, err
}

// BootID identifies the node's current boot.
func (c *Client) BootID(ctx context.Context) (string, error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (string, error) {
		stream, err := talos.MachineClient.Read(ctx, &machine.ReadRequest{Path: "/proc/sys/kernel/random/boot_id"})
		if err != nil {
			return "", err
		}

		// Machinery's reader takes a cancelled stream for a finished one, and an empty ID would pass for a new boot.
		var id []byte

		for {
			data, err := stream.Recv()

			switch {
			case errors.Is(err, io.EOF) && len(id) > 0:
				return strings.TrimSpace(string(id)), nil
			case errors.Is(err, io.EOF):
				return "", Pending(c.target, "without a boot ID")
			case err != nil:
				return "", err
			}

			id = append(id, data.GetBytes()...)
		}
	})
}

// Identity identifies the node's installation: it survives reboots, and changes when STATE is wiped.
func (c *Client) Identity(ctx context.Context) (string, error) {
	spec, err := getSpec[struct {
		NodeID string `yaml:"nodeId"`
	}](ctx, c, identities, "local")

	return spec.NodeID, err
}

// CheckInstalled gives a retryable error while the node may still run from the medium that it installs from.
// Only an installed one has a STATE partition, and so an identity.
func (c *Client) CheckInstalled(ctx context.Context) error {
	_, identityErr := c.Identity(ctx)
	status, err := c.Status(ctx)

	if Is(identityErr, NotFound) || status.Stage == "installing" {
		return Pending(c.target, "installing Talos")
	}

	return cmp.Or(identityErr, err)
}

// Status is how far a node is in its boot.
type Status struct {
	Stage string   // such as "booting", "running" or "rebooting"
	Unmet []string // names of the conditions that keep it from being ready
}

// Up reports whether the node is booting or running, rather than on its way down or installing.
// A control plane stays in booting until it has joined etcd.
func (s Status) Up() bool { return s.Stage == "booting" || s.Running() }

// Running reports whether the boot has finished.
func (s Status) Running() bool { return s.Stage == "running" }

// Ready reports whether the node runs with every condition met.
func (s Status) Ready() bool { return s.Running() && len(s.Unmet) == 0 }

// Status reads the node's stage and conditions.
func (c *Client) Status(ctx context.Context) (Status, error) {
	spec, err := getSpec[struct {
		Stage  string
		Status struct {
			UnmetConditions []struct{ Name string } `yaml:"unmetConditions"`
		}
	}](ctx, c, machineStatuses, "machine")
	if Is(err, NotFound) {
		return Status{}, Pending(c.target, "starting")
	}

	status := Status{Stage: spec.Stage}
	for _, condition := range spec.Status.UnmetConditions {
		status.Unmet = append(status.Unmet, condition.Name)
	}

	return status, err
}

// Service is the state of one of Talos's services. State is "" if the node does not have it, or not yet.
type Service struct {
	State       string // such as "Waiting", "Preparing", "Running" or "Failed"
	Healthy     bool
	HealthSince time.Time
	FirstEvent  time.Time // of this boot
	LastEvent   string
}

// Running reports whether the service's process is up.
func (s Service) Running() bool { return s.State == "Running" }

// String says in a few words how the service is.
func (s Service) String() string {
	switch {
	case s.State == "":
		return "not started"
	case s.Running() && s.Healthy:
		return "healthy"
	case s.Running():
		return "not healthy"
	default:
		return strings.ToLower(s.State)
	}
}

// Service reads the state of a service, such as "etcd" or "kubelet".
func (c *Client) Service(ctx context.Context, id string) (Service, error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (Service, error) {
		reply, err := talos.ServiceList(ctx)
		services := only(reply.GetMessages()).GetServices()

		i := slices.IndexFunc(services, func(info *machine.ServiceInfo) bool { return info.GetId() == id })
		if i < 0 {
			return Service{}, err
		}

		health := services[i].GetHealth()
		service := Service{State: services[i].GetState(), Healthy: health.GetHealthy() && !health.GetUnknown(), HealthSince: health.GetLastChange().AsTime()}

		if events := services[i].GetEvents().GetEvents(); len(events) > 0 {
			service.FirstEvent, service.LastEvent = events[0].GetTs().AsTime(), oneLine(events[len(events)-1].GetMsg())
		}

		return service, err
	})
}

// RebootMode is how a machine restarts. The zero value is RebootDefault.
type RebootMode string

// The modes, named as in talosctl reboot.
const (
	RebootDefault    RebootMode = "default"    // by kexec, where the machine can
	RebootPowerCycle RebootMode = "powercycle" // through its firmware
)

// Reboot asks once for a reboot, which follows the reply.
func (c *Client) Reboot(ctx context.Context, mode RebootMode) error {
	var options []client.RebootMode
	if mode == RebootPowerCycle {
		options = append(options, client.WithPowerCycle)
	}

	return c.Call(ctx, callTimeout, func(ctx context.Context, talos *client.Client) error { return talos.Reboot(ctx, options...) })
}

// ResetOptions say how a node is reset.
type ResetOptions struct {
	Graceful   bool     // drain and leave etcd first
	SystemDisk bool     // wipe Talos too, not just STATE and EPHEMERAL
	PowerOff   bool     // instead of rebooting
	UserDisks  []string // to wipe too
}

// Reset asks once for a reset, which follows the reply and can still fail.
func (c *Client) Reset(ctx context.Context, options ResetOptions) error {
	request := &machine.ResetRequest{Graceful: options.Graceful, Reboot: !options.PowerOff, Mode: machine.ResetRequest_SYSTEM_DISK}
	if len(options.UserDisks) > 0 {
		request.Mode, request.UserDisksToWipe = machine.ResetRequest_ALL, options.UserDisks
	}

	if !options.SystemDisk {
		labels, err := c.stateVolumes(ctx)
		if err != nil {
			return err
		}

		for _, label := range labels {
			request.SystemPartitionsToWipe = append(request.SystemPartitionsToWipe, &machine.ResetPartitionSpec{Label: label, Wipe: true})
		}
	}

	return c.Call(ctx, callTimeout, func(ctx context.Context, talos *client.Client) error {
		err := talos.ResetGeneric(ctx, request)

		// Call takes an unknown answer for a retryable error, after which the reset may yet have begun.
		if isRefusal(err) && KindOf(c.explain(ctx, err)) == Busy {
			return Errorf(c.target, "refused the reset: %s", reasonOf(err))
		}

		return err
	})
}
