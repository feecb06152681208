package node

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"

	"terraform-provider-talos/talos/internal/retry"
)

// maxInstallerLog bounds what is kept of an installer's output.
const maxInstallerLog = 1 << 20

var (
	extensionStatuses = resourceType{"runtime", "ExtensionStatuses.runtime.talos.dev"}
	kubernetesNames   = resourceType{"k8s", "Nodenames.kubernetes.talos.dev"}

	systemImages = &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: common.ContainerdNamespace_NS_SYSTEM}

	installerBanner = regexp.MustCompile(`running Talos installer (v[\w.+-]+)`)
	// An installer that cannot decode the config quotes it, so only these lines of its output are passed on.
	installerReason = regexp.MustCompile(`host version [\w.+-]+ is [a-z ]+ Talos [\w.+-]+|` +
		`version of Kubernetes [\w.+-]+ is too (?:old|new) to be used with Talos [\w.+-]+|no space left on device`)
)

// Release reads the version and the schematic that the node runs.
func (c *Client) Release(ctx context.Context) (Release, error) {
	version, err := c.Version(ctx)
	if err != nil {
		return Release{}, c.settleUntrusted(ctx, err)
	}

	if err := c.CheckInstalled(ctx); err != nil {
		return Release{}, err
	}

	schematic, err := c.Schematic(ctx)

	return Release{Version: version, Schematic: schematic}, err
}

// Schematic reads the Image Factory's ID of what the node runs, or "". It works in maintenance mode.
func (c *Client) Schematic(ctx context.Context) (string, error) {
	schematic, _, err := c.Extensions(ctx)

	return schematic, err
}

// Extensions also gives the names of the system extensions.
func (c *Client) Extensions(ctx context.Context) (schematic string, names []string, err error) {
	extensions, err := listSpecs[struct {
		Metadata struct{ Name, Version string }
	}](ctx, c, extensionStatuses)

	for _, extension := range extensions {
		switch metadata := extension.spec.Metadata; metadata.Name {
		case "schematic":
			schematic = metadata.Version
		case "modules.dep": // Talos's own index of the others' kernel modules.
		default:
			names = append(names, metadata.Name)
		}
	}

	return schematic, names, err
}

// KubernetesName gives the name of the node's Node object, and "" if it registers none.
func (c *Client) KubernetesName(ctx context.Context) (string, error) {
	spec, err := getSpec[struct {
		Nodename string
		Skip     bool `yaml:"skipNodeRegistration"`
	}](ctx, c, kubernetesNames, "nodename")

	switch {
	case Is(err, NotFound):
		return "", Pending(c.target, "without a Kubernetes node name")
	case err != nil || spec.Skip:
		return "", err
	default:
		return spec.Nodename, nil
	}
}

// HasLifecycleService reports whether the release upgrades by Pull, Install and Reboot, rather than by Upgrade.
func (v Version) HasLifecycleService() bool {
	return v.AtLeast(1, 13) && !strings.HasPrefix(string(v), "v1.13.0-alpha.")
}

// Pull has the node fetch an installer, and gives the name under which it is stored.
func (c *Client) Pull(ctx context.Context, image Image) (string, error) {
	defer c.announce(ctx, "pulling "+image.String())()

	name, err := ask(ctx, c, 0, func(ctx context.Context, talos *client.Client) (string, error) {
		stream, err := talos.ImageClient.Pull(ctx, &machine.ImageServicePullRequest{Containerd: systemImages, ImageRef: image.String()})
		if err != nil {
			return "", err
		}

		for {
			reply, err := stream.Recv()
			if err != nil || reply.GetName() != "" {
				return reply.GetName(), c.refusedImage(image, err)
			}
		}
	})
	if Is(err, Unreachable) && retry.Ended(ctx) != nil {
		return "", Pending(c.target, "pulling %s", image).WithHint("check that it can reach the registry")
	}

	return name, err
}

// refusedImage makes a failed pull final: the node has retried it already.
func (c *Client) refusedImage(image Image, err error) error {
	if !isRefusal(err) {
		return err
	}

	return Errorf(c.target, "cannot pull %s (%s)", image, reasonOf(err)).WithHint("check image, and the node's access to its registry")
}

// Install runs a pulled installer, whose system the node starts at its next boot.
// It gives the version that the installer named, if any.
func (c *Client) Install(ctx context.Context, name string) (Version, error) {
	defer c.announce(ctx, "running the installer")()

	var output strings.Builder

	code, err := ask(ctx, c, 0, func(ctx context.Context, talos *client.Client) (int32, error) {
		stream, err := talos.LifecycleClient.Upgrade(ctx, &machine.LifecycleServiceUpgradeRequest{
			Containerd: systemImages, Source: &machine.InstallArtifactsSource{ImageName: name},
		})
		if err != nil {
			return 0, err
		}

		for {
			reply, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return 0, Errorf(c.target, "the installer ended without an exit code")
			}

			if err != nil {
				return 0, err
			}

			if exit, ok := reply.GetProgress().GetResponse().(*machine.LifecycleServiceInstallProgress_ExitCode); ok {
				return exit.ExitCode, nil
			}

			// A message is a chunk of the output, which may end in the middle of a line.
			if output.Len() < maxInstallerLog {
				output.WriteString(reply.GetProgress().GetMessage())
			}
		}
	})

	switch {
	case Is(err, Unreachable, Busy):
		return "", Errorf(c.target, "the installer did not finish: the node is %s", Problem(err)).WithHint("it was not rebooted")
	case err != nil:
		return "", err
	case code != 0:
		return "", Errorf(c.target, "the installer failed with exit code %d%s", code, reasonIn(output.String())).
			WithHint("the node was not rebooted, and `talosctl logs machined` has the installer's output")
	}

	if banner := installerBanner.FindStringSubmatch(output.String()); banner != nil {
		return Version(banner[1]).release(), nil
	}

	return "", nil
}

func reasonIn(output string) string {
	if reason := installerReason.FindString(output); reason != "" {
		return " (" + reason + ")"
	}

	return ""
}

// Upgrade asks a node without the lifecycle service to pull, drain, install and reboot. All but the pull follows the
// reply. The node's data is kept. Without force, a control plane first waits for a lock in etcd.
func (c *Client) Upgrade(ctx context.Context, running Version, image Image, mode RebootMode, force bool) error {
	defer c.announce(ctx, "pulling "+image.String()+" for its upgrade")()

	// Before 1.8 an upgrade wipes etcd's data unless told to preserve it. Later, the flag only turns checks off.
	request := &machine.UpgradeRequest{Image: image.String(), Preserve: !running.AtLeast(1, 8), Force: force}
	if mode == RebootPowerCycle {
		request.RebootMode = machine.UpgradeRequest_POWERCYCLE
	}

	return c.Call(ctx, 0, func(ctx context.Context, talos *client.Client) error {
		_, err := talos.MachineClient.Upgrade(ctx, request) //nolint:staticcheck // These nodes have no other.
		if err != nil && strings.Contains(err.Error(), "insufficient to maintain quorum") {
			// Two members lose quorum at any reboot. The rules have warned of that, and the data is kept.
			request.Force = true
			_, err = talos.MachineClient.Upgrade(ctx, request) //nolint:staticcheck // As above.
		}

		switch {
		case !isRefusal(err):
			return err
		case strings.Contains(err.Error(), "error validating installer image"):
			return c.refusedImage(image, err)
		default:
			return Errorf(c.target, "refused the upgrade: %s", reasonOf(err))
		}
	})
}

// WatchUpgrade follows the node's events until ctx ends or the node goes down, which it does after a failed Upgrade
// too, forgetting why. The function that it returns gives the failure seen so far, or "".
func (c *Client) WatchUpgrade(ctx context.Context) func() string {
	var failure atomic.Value

	failure.Store("")

	// The connection is its own, because the caller's is replaced whenever a call times out.
	if talos, err := c.connect(); err == nil {
		subscribed, hello := context.WithTimeout(ctx, sideTimeout)

		go func() {
			defer talos.Close()
			defer hello()

			failure.Store(awaitFailure(c.WithNode(ctx), talos, hello))
		}()

		<-subscribed.Done()
	}

	return func() string { return failure.Load().(string) }
}

// awaitFailure calls seen at each event. The stream opens with an empty one.
func awaitFailure(ctx context.Context, talos *client.Client, seen func()) string {
	stream, err := talos.Events(ctx)
	if err != nil {
		return ""
	}

	for {
		raw, err := stream.Recv()
		if err != nil {
			return ""
		}

		seen()

		event, err := client.UnmarshalEvent(raw)
		if err != nil {
			continue
		}

		if sequence, ok := event.Payload.(*machine.SequenceEvent); ok && sequence.GetSequence() == "upgrade" && sequence.GetError() != nil {
			return describeFailure(sequence.GetError())
		}
	}
}

func describeFailure(failure *common.Error) string {
	switch message := failure.GetMessage(); {
	case failure.GetCode() == common.Code_LOCKED:
		return "the upgrade did not start, because the node was busy with another action"
	case containsAny(message, "install", `"upgrade"`) || reasonIn(message) != "":
		return "the installer failed" + reasonIn(message)
	default:
		return "the upgrade failed on its way to the installer"
	}
}
