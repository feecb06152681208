package node

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"

	"terraform-provider-talos/talos/internal/imageref"
	"terraform-provider-talos/talos/internal/version"
)

var releasePattern = regexp.MustCompile(`^(v\d{1,4}\.\d{1,4}\.\d{1,4}(?:-(?:alpha|beta|rc)\.\d+)?)(?:$|[-_+])`)

// Release is what a node runs.
type Release struct {
	Version Version
	// Schematic is the Image Factory's ID, and "" for a build from elsewhere.
	Schematic string
}

// String names the release in messages.
func (r Release) String() string {
	if r.Schematic == "" {
		return string(r.Version)
	}

	return fmt.Sprintf("%s (schematic %.8s…)", r.Version, r.Schematic)
}

// Image is an installer image, with what its name tells of its content.
type Image struct {
	// Version is "" unless the tag names one.
	Version Version
	// Schematic is "" unless the path ends in one.
	Schematic string
	// Digest is "" unless the image is pinned.
	Digest string
	// Custom marks a name that is neither Sidero's nor the Image Factory's, nor a mirror's of those.
	// Such an image may hold anything beside its version.
	Custom bool

	reference string
}

// ParseImage reads an image reference, which must have a tag or a digest.
func ParseImage(reference string) (Image, error) {
	const example = "ghcr.io/siderolabs/installer:v1.13.9"

	parts, err := imageref.Parse(reference)

	switch {
	case err != nil:
		return Image{}, err
	case parts.Tag == "" && parts.Digest == "":
		return Image{}, errors.New("has neither a tag nor a digest; write it like " + example)
	}

	repository, tag := parts.Repository, parts.Tag
	image := Image{reference: reference, Digest: parts.Digest, Schematic: parts.Schematic}
	image.Custom = image.Schematic == "" && !strings.HasSuffix("/"+repository, "/siderolabs/installer")

	// The tag of a custom image may count its builder's own releases.
	if named := Version(tag).release(); named != "" && (!image.Custom || named.AtLeast(1, 2) && !named.AtLeast(2, 0)) {
		image.Version = named
		image.Custom = image.Custom || string(named) != tag
	}

	return image, nil
}

// String is the reference as it was given.
func (i Image) String() string { return i.reference }

// IsSet is false for the zero Image.
func (i Image) IsSet() bool { return i.reference != "" }

// MarshalText gives the reference.
func (i Image) MarshalText() ([]byte, error) { return []byte(i.reference), nil }

// UnmarshalText takes no text for the zero Image.
func (i *Image) UnmarshalText(text []byte) (err error) {
	if *i = (Image{}); len(text) > 0 {
		*i, err = ParseImage(string(text))
	}

	return err
}

// Same reports whether the names show both to be one system, as those of an image and its mirror do.
func (i Image) Same(other Image) bool {
	if i.Digest != "" && other.Digest != "" {
		return i.Digest == other.Digest
	}

	return i.Name() == other.Name() || !i.Custom && !other.Custom && i.Version != "" && other.Allows(Release{Version: i.Version, Schematic: i.Schematic})
}

// Brief is the version where that says what the image is, and otherwise its name without any digest.
func (i Image) Brief() string {
	if !i.Custom && i.Version != "" {
		return string(i.Version)
	}

	return strings.Replace(i.Name(), i.Schematic, i.Schematic[:min(len(i.Schematic), 8)], 1)
}

// IsPlain reports whether the name shows that the image holds Talos alone.
func (i Image) IsPlain() bool { return !i.Custom && i.Allows(Release{Version: i.Version}) }

// Name is the reference without its digest.
func (i Image) Name() string { return strings.TrimSuffix(i.reference, "@"+i.Digest) }

// Allows reports whether the release agrees with all that the image's name tells.
func (i Image) Allows(release Release) bool {
	if i.Version != "" && i.Version != release.Version.release() {
		return false
	}

	if i.Custom && i.Schematic == "" {
		return true
	}

	return strings.TrimPrefix(i.Schematic, imageref.EmptySchematic) == strings.TrimPrefix(release.Schematic, imageref.EmptySchematic)
}

// release drops what a custom build appends, and gives "" for what is no version.
func (v Version) release() Version {
	if parts := releasePattern.FindStringSubmatch(string(v)); parts != nil {
		return Version(parts[1])
	}

	return ""
}

// CheckUpgrade refuses a step to the target that Talos's installer would refuse. An unknown version passes.
func (v Version) CheckUpgrade(target Version) error {
	from, to := version.Parse(string(v)), version.Parse(string(target))

	switch {
	case !version.Known(from), !version.Known(to), from.Major == to.Major && from.Minor == to.Minor:
		return nil
	case installable(v, target, from.Major == to.Major && to.Minor <= from.Minor+2 && from.Minor <= to.Minor+1):
		return nil
	case to.GT(from):
		return fmt.Errorf("Talos does not support an upgrade from %s to %s; go one minor version at a time, next to v%d.%d",
			v, target, from.Major, from.Minor+1)
	default:
		return fmt.Errorf("Talos does not support a downgrade from %s to %s; set image to what the node runs, or go back one minor version at a time",
			v, target)
	}
}

// installable asks machinery, and for a target that it does not know gives the rule of all recent releases.
func installable(host, target Version, byRule bool) bool {
	from, fromErr := compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: string(host)})
	to, toErr := compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: string(target)})

	if fromErr != nil || toErr != nil || to.UpgradeableFrom(to) != nil {
		return byRule
	}

	return to.UpgradeableFrom(from) == nil
}
