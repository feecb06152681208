package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/platforms"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/imagefactory"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// imageCheckLimit is how long a plan waits for the factory.
const imageCheckLimit = 10 * time.Second

// imageOwned is set if the schematic was posted with credentials, and so has an owner.
var imageOwned = sdkserver.Note[bool]{Name: "owned"}

type imageModel struct {
	imageTarget
	imageContent
	imageOutputs
}

type imageOutputs struct {
	FactoryURL  attr.String `attr:"factory_url"`
	SchematicID attr.String `attr:"schematic_id"`
	Installer   attr.String `attr:"installer"`
	ISO         attr.String `attr:"iso"`
	DiskImage   attr.String `attr:"disk_image"`
	PXE         attr.String `attr:"pxe"`
	Kernel      attr.String `attr:"kernel"`
	Initramfs   attr.String `attr:"initramfs"`
}

type imageCall = sdkserver.Call[imageModel]

func (s *session) imageResource() sdkserver.Resource[imageModel] {
	overlay := optionalBlocks("Support for a single-board computer.", sdkserver.Schema{
		"name":    requiredString("The overlay's name, such as `rpi_generic`."),
		"image":   optionalString("The image that holds it. Defaults to Sidero's for a board that the provider knows."),
		"options": optionalMap("Options of the overlay, as text. For other types of value, use `schematic`."),
	})
	overlay.MaxItems = 1

	return sdkserver.Resource[imageModel]{
		Description: "Registers a schematic with the Image Factory, and names its installer and boot images. Unless the factory " +
			"needs credentials, they are known at plan. Refresh and destroy do nothing.",
		Schema: sdkserver.Schema{
			"version": requiredString("The Talos release, such as `v1.13.9`."),
			"platform": withDefault(optionalString(
				"What the nodes run on, such as `aws`, `hcloud` or `nocloud`. Defaults to `metal`."), constants.PlatformMetal),
			"architecture": withDefault(optionalString(
				"`amd64`, the default, or `arm64`. The installer is the same for both."), platforms.ArchAmd64),
			"secureboot":        optionalBool("Name the images that are signed for Secure Boot."),
			"extensions":        optionalList("Official system extensions, such as `siderolabs/iscsi-tools`. Their order is part of the ID."),
			"extra_kernel_args": optionalList("Arguments to add to the kernel's command line. Whoever knows the ID can read them from a public factory."),
			"overlay":           overlay,
			"schematic":         secret(optionalString("A whole schematic as YAML, in place of `extensions`, `extra_kernel_args` and `overlay`.")),

			"factory_url":  outputString("The factory that has the schematic."),
			"schematic_id": outputString("The schematic's ID."),
			"installer":    outputString("The installer image, for a node's `image`. Empty for `equinixMetal`."),
			"iso":          outputString("URL of the ISO."),
			"disk_image":   outputString("URL of the disk image, in the platform's usual format. Empty for a platform that has none."),
			"pxe":          outputString("URL of the iPXE script."),
			"kernel":       outputString("URL of the kernel."),
			"initramfs":    outputString("URL of the initramfs."),
		},
		Plan:   s.planImage,
		Create: s.applyImage,
		Update: s.applyImage,
	}
}

func (s *session) planImage(ctx context.Context, c *imageCall) error {
	sameFactory := s.factory != nil && c.Prior.FactoryURL.Value == s.factory.URL() && imageOwned.Get(c.Operation) == s.factory.Authenticated()
	if sameFactory && attr.FieldsEqual(c.Next.imageTarget, c.Prior.imageTarget) && attr.FieldsEqual(c.Next.imageContent, c.Prior.imageContent) {
		return nil
	}

	attr.SetFieldsUnknown(&c.Next.imageOutputs)

	target, targetErr := c.Next.imageTarget.parse()
	if !attr.FieldsKnown(c.Next.imageContent) {
		return targetErr
	}

	schematic, err := c.Next.imageContent.parse()
	if err = errors.Join(targetErr, err); err != nil {
		return err
	}

	if c.Next.Architecture.IsKnown() && target.Architecture != platforms.ArchArm64 && imagefactory.BoardImage(schematic.Overlay.Name) != "" {
		return problem.New("architecture", "must be arm64 for the overlay %s", schematic.Overlay.Name)
	}

	if s.factory == nil {
		return nil
	}

	// With credentials only the factory knows the ID, but it gives the same schematic the same one again.
	previous, previousErr := c.Prior.imageContent.parse()

	switch {
	case !s.factory.Authenticated():
		c.Next.SchematicID.Set(schematic.ID())
	case sameFactory && previousErr == nil && previous.ID() == schematic.ID():
		c.Next.SchematicID = c.Prior.SchematicID
	}

	if c.Next.SchematicID.IsKnown() && attr.FieldsKnown(c.Next.imageTarget) {
		c.Next.imageOutputs = s.imageOutputs(c.Next.SchematicID.Value, schematic, target)
	}

	if !c.Next.Version.IsKnown() {
		return nil
	}

	return s.checkImage(ctx, c, target.Version, schematic)
}

func (s *session) checkImage(ctx context.Context, c *imageCall, version string, schematic imagefactory.Schematic) error {
	ctx, cancel := context.WithTimeout(ctx, imageCheckLimit)
	defer cancel()

	missing, err := s.factory.Check(ctx, version, schematic)
	if err != nil {
		c.Warnf("the image's version and names were not checked, since the Image Factory did not list them\n%v", err)
	}

	return errors.Join(problem.Blame("version", missing.Version),
		c.Next.blame("extensions", errors.Join(missing.Extensions...)), c.Next.blame("overlay", missing.Overlay))
}

func (s *session) applyImage(ctx context.Context, c *imageCall) error {
	target, targetErr := c.Next.imageTarget.parse()

	schematic, err := c.Next.imageContent.parse()
	if err = errors.Join(targetErr, err); err != nil {
		return err
	}

	id, err := s.factory.Register(ctx, schematic)
	if err != nil {
		return fmt.Errorf("the schematic was not registered\n%w", err)
	}

	if c.Next.SchematicID.IsKnown() && c.Next.SchematicID.Value != id {
		return fmt.Errorf("%s gave the schematic the ID %s, not %s as before, so the credentials are another owner's; "+
			"to take the new ID, apply with -replace for this resource", s.factory.URL(), id, c.Next.SchematicID.Value)
	}

	c.Next.imageOutputs = s.imageOutputs(id, schematic, target)
	imageOwned.Set(c.Operation, s.factory.Authenticated())

	return nil
}

func (s *session) imageOutputs(id string, schematic imagefactory.Schematic, target imagefactory.Target) imageOutputs {
	assets := s.factory.Assets(id, schematic.Overlay, target)

	return imageOutputs{
		FactoryURL: attr.New(s.factory.URL()), SchematicID: attr.New(id), Installer: attr.New(assets.Installer), ISO: attr.New(assets.ISO),
		DiskImage: attr.New(assets.DiskImage), PXE: attr.New(assets.PXE), Kernel: attr.New(assets.Kernel), Initramfs: attr.New(assets.Initramfs),
	}
}
