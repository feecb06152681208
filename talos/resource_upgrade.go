package talos

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

func upgradeResource() resourceType {
	return resourceType{
		description: "Keeps a node on a Talos release, as `talosctl upgrade` does. Control planes upgrade one at a time, and a node " +
			"that runs the release already is left alone. Destroying the resource changes nothing on the node.",
		attributes: managedConnectionAttributes().with(attributes{
			"image": requiredString("Installer image, with a tag, a digest or both. The tag gives the version, and an Image Factory " +
				"path the schematic. An image whose name gives no version is installed once to find out."),
			"drain": withDefault(optionalBool("Cordon the node and evict its pods first, waiting on disruption budgets. "+
				"Defaults to true. Before 1.13, Talos also makes a short drain of its own."), true),
			"version":   outputString("The Talos version that the node runs."),
			"schematic": outputString("The Image Factory schematic that the node runs, if any."),
			"installed": outputString("The version and schematic that `image` gave the node. A node that runs anything else has drifted."),
		}),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate},
		defaultTimeout: 30 * time.Minute,
		plan:           planUpgrade,
		create:         applyUpgrade,
		read:           readUpgrade,
		update:         applyUpgrade,
	}
}

func planUpgrade(ctx context.Context, c *call) error {
	connectionErr := c.checkConnection()

	if !c.creating() && !c.changed("image") && !c.movedToAnotherNode() && runningRelease(c.prior) == installedRelease(c.prior) {
		return connectionErr
	}

	c.next.setUnknown("version", "schematic", "installed")

	if !c.next.known("image") {
		c.warnUnpreviewed("its image is known only after apply")

		return connectionErr
	}

	request, err := c.upgradeRequest()
	if err = errors.Join(connectionErr, err); err != nil {
		return err
	}

	if !request.Image.Custom && request.Image.Version != "" {
		c.next.setStr("version", string(request.Image.Version))
	}

	request.Member = c.plannedMember()

	change, err := previewUpgrade(ctx, c, request)
	if err != nil || request.Target.Node.Host == "" {
		return blame("image", err)
	}

	return c.coordinator.PlanDisruption(ctx, request.Member, change, request.Failure)
}

// previewUpgrade gives nil for a node that needs nothing.
func previewUpgrade(ctx context.Context, c *call, request rollout.UpgradeRequest) (*rollout.Impact, error) {
	running, err := ask(ctx, request.Member, refreshLimit, (*node.Client).Release)
	if err != nil {
		c.warnUnpreviewed("it could not be asked")

		return new(request.Impact()), nil //nolint:nilerr // The apply may start it, or write its credentials.
	}

	if request.Reached(running) && request.Failure == nil {
		return nil, nil //nolint:nilnil // See above.
	}

	mismatches, _ := ask(ctx, request.Member, refreshLimit, func(client *node.Client, ctx context.Context) ([]string, error) {
		request.Platform, _ = client.Platform(ctx) // It only sharpens the advice.

		return rollout.CheckInstaller(ctx, client, request.Image), nil
	})
	warnings, err := request.Preview(running)
	c.warnAll(slices.Concat(mismatches, warnings))

	return new(request.Impact()), err
}

func (c *call) warnUnpreviewed(reason string) {
	name := "a node whose address is known only after apply"
	if target := c.plannedMember().Target; target.Node.Host != "" {
		name = "node " + target.String()
	}

	c.warnf("%s: may reboot for an upgrade; %s", name, reason)
}

func applyUpgrade(ctx context.Context, c *call) error {
	if c.next.known("installed") {
		return nil
	}

	request, requestErr := c.upgradeRequest()
	member, memberErr := c.member()

	if err := errors.Join(requestErr, memberErr); err != nil {
		return err
	}

	request.Member = member
	release, report, err := c.coordinator.Upgrade(ctx, request)
	c.record(report)

	if err != nil {
		return err
	}

	if c.creating() {
		c.next.setStr("id", newID())
	}

	setRunningRelease(c.next, release)
	c.next.setStr("installed", strings.TrimSpace(string(release.Version)+" "+release.Schematic))

	return nil
}

func readUpgrade(ctx context.Context, c *call) error {
	var release node.Release

	member, err := c.member()
	if err == nil {
		release, err = ask(ctx, member, refreshLimit, (*node.Client).Release)
	}

	if err != nil {
		c.warnUnrefreshed(err)
	} else {
		setRunningRelease(c.next, release)
	}

	return nil
}

// upgradeRequest leaves out the member, which a plan may not know.
func (c *call) upgradeRequest() (rollout.UpgradeRequest, error) {
	image, err := node.ParseImage(c.next.str("image"))
	request := rollout.UpgradeRequest{Image: image, Drain: c.next.flag("drain"), Timeout: c.timeout(c.operation()), Failure: c.failure()}

	if previous, err := node.ParseImage(c.prior.str("image")); err == nil && !c.movedToAnotherNode() {
		request.Previous = &rollout.Installation{Image: previous, Release: installedRelease(c.prior)}
	}

	return request, blame("image", err)
}

func runningRelease(o object) node.Release {
	return node.Release{Version: node.Version(o.str("version")), Schematic: o.str("schematic")}
}

func setRunningRelease(o object, release node.Release) {
	o.setStr("version", string(release.Version))
	o.setStr("schematic", release.Schematic)
}

func installedRelease(o object) node.Release {
	version, schematic, _ := strings.Cut(o.str("installed"), " ")

	return node.Release{Version: node.Version(version), Schematic: schematic}
}
