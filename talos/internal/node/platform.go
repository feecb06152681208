package node

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/client"

	"terraform-provider-talos/talos/internal/imageref"
)

const metal = "metal"

var (
	platformMetadata = resourceType{"runtime", "PlatformMetadatas.talos.dev"}
	securityStates   = resourceType{"runtime", "SecurityStates.talos.dev"}

	factoryInstaller = regexp.MustCompile(`^(.+)/(?:([a-z0-9-]+)-)?installer(-secureboot)?/[0-9a-f]{64}[:@]`)
	stockInstaller   = regexp.MustCompile(`(?:^|/)siderolabs/installer[:@]`)
)

// Platform is what a node runs on, or what an installer is built for.
type Platform struct {
	// Name is such as "metal" or "hcloud", in lower case.
	Name       string
	SecureBoot bool
	// UKI is set for a node that is known to boot a unified kernel image, whose command line names the platform.
	UKI bool
}

// Container reports whether the node is a container, which has no installer.
func (p Platform) Container() bool { return p.Name == "container" }

// Platform reads what the node runs on. It works in maintenance mode.
func (c *Client) Platform(ctx context.Context) (Platform, error) {
	name, err := ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (string, error) {
		reply, err := talos.Version(ctx)

		return only(reply.GetMessages()).GetPlatform().GetName(), err
	})

	// Before 1.13, maintenance mode serves resources but not Version.
	if Is(err, Maintenance) && c.credentials.pair == nil {
		var metadata struct{ Platform string }

		metadata, err = getSpec[struct{ Platform string }](ctx, c, platformMetadata, "platformmetadata")
		name = metadata.Platform
	}

	if err != nil {
		return Platform{}, err
	}

	security, err := getSpec[struct {
		SecureBoot bool `yaml:"secureBoot"`
		UKI        bool `yaml:"bootedWithUKI"`
	}](ctx, c, securityStates, "securitystate")

	// A release without this resource has no Secure Boot either.
	if err != nil && !Is(err, NotFound, Unsupported, Maintenance) {
		return Platform{}, err
	}

	return Platform{Name: strings.ToLower(name), SecureBoot: security.SecureBoot, UKI: security.UKI || security.SecureBoot}, nil
}

// Platform is what the image's name says that it is built for. Its Name is "" for an image of another builder.
func (i Image) Platform() Platform {
	if parts := factoryInstaller.FindStringSubmatch(i.reference); parts != nil {
		return Platform{Name: cmp.Or(parts[2], metal), SecureBoot: parts[3] != ""}
	}

	if stockInstaller.MatchString(i.reference) {
		return Platform{Name: metal}
	}

	return Platform{}
}

// For names the Image Factory's installer of the same version for a platform. It has the image's own schematic,
// or the given one if that changes nothing. What is not known is left as a word in capitals.
func (i Image) For(platform Platform, schematic string) string {
	host, installer := imageref.PublicFactory, cmp.Or(platform.Name, "PLATFORM")+"-installer"

	if parts := factoryInstaller.FindStringSubmatch(i.reference); parts != nil {
		host = parts[1]
	}

	if platform.SecureBoot {
		installer += "-secureboot"
	}

	return fmt.Sprintf("%s/%s/%s:%s", host, installer, cmp.Or(strings.TrimPrefix(i.Schematic, imageref.EmptySchematic), schematic, imageref.EmptySchematic), cmp.Or(i.Version, "VERSION"))
}
