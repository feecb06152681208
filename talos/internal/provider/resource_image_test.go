package provider_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const (
	imageAddress     = "talos_image.this"
	emptySchematicID = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
)

func factoryProvider(f *talostest.Factory, body ...string) string {
	return fmt.Sprintf("provider \"talos\" {\n  image_factory_url = %q\n%s\n}\n", f.URL(), strings.Join(body, "\n"))
}

func imageHCL(name, version string, body ...string) string {
	return fmt.Sprintf("resource \"talos_image\" %q {\n  version = %q\n%s\n}\n", name, version, strings.Join(body, "\n"))
}

func TestImageTakesAClusterTo114WithANewExtensionInOneApply(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		factory := talostest.NewFactory(t, talostest.FactoryOptions{})
		cluster := newRunningCluster(t, "v1.13.9", 3, 1, talostest.PullFrom(factory))
		nodes := slices.Concat(cluster.controlPlanes, cluster.workers)
		rest := factoryProvider(factory, "talos_config = "+acctest.Quote(cluster.talosconfig)) +
			forEachNode("talos_upgrade", nodes, "image = talos_image.this.installer")

		s.Config(rest + imageHCL("this", "v1.13.9"))
		s.Apply()
		assert.Equal(t, emptySchematicID, s.Attr(imageAddress, "schematic_id"))
		assert.Equal(t, []int{0, 0, 0, 0}, rebootsOf(nodes...))

		s.Config(rest + imageHCL("this", "1.14.4", `extensions = ["siderolabs/iscsi-tools", null]`))
		planned := acctest.OneLine(s.Plan("-out=saved"))
		s.Apply("saved")

		id := s.Attr(imageAddress, "schematic_id")
		assert.Contains(t, planned, "will reboot, to go from v1.13.9 to v1.14.4")
		assert.Equal(t, "customization:\n    systemExtensions:\n        officialExtensions:\n            - siderolabs/iscsi-tools\n", factory.Schematic(id))

		for _, n := range nodes {
			assert.Equal(t, "v1.14.4", n.Version())
			assert.Equal(t, id, n.Schematic())
			assert.Equal(t, 1, n.Reboots())
		}

		assert.Equal(t, 1, cluster.network.MaxControlPlanesDown())

		requests := factory.Requests()
		s.PlanEmpty()
		s.Destroy()
		assert.Equal(t, requests, factory.Requests(), "refresh and destroy ask nothing")
	})
}

func TestImageRefusesBadInputAtPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		factory := talostest.NewFactory(t, talostest.FactoryOptions{})
		cases := map[string]string{
			"version: must be a full Talos version":             imageHCL("a", "v1.13"),
			"has no Talos v1.14.9; its newest v1.14 is v1.14.4": imageHCL("b", "v1.14.9"),
			"did you mean digital-ocean?":                       imageHCL("c", "v1.14.4", `platform = "digitalocean"`),
			"use one of amd64, arm64":                           imageHCL("d", "v1.14.4", `architecture = "x86_64"`),
			"extensions: Talos v1.14.4 has no extension zsf":    imageHCL("e", "v1.14.4", `extensions = ["zsf"]`),
			"extensions[2]: is listed twice":                    imageHCL("f", "v1.14.4", `extensions = ["a", null, "a"]`),
			"schematic: cannot be set together":                 imageHCL("g", "v1.14.4", `extensions = ["a"]`, `schematic = "{}"`),
			"schematic: line 1: a schematic has no key extra":   imageHCL("h", "v1.14.4", `schematic = "customization: {extra: hunter2}"`),
			"architecture: must be arm64":                       imageHCL("i", "v1.14.4", `overlay { name = "rock64" }`),
			"overlay: names no board":                           imageHCL("j", "v1.14.4", `overlay { name = "pi" }`),
			"schematic: Talos v1.14.4 has no overlay rock46; did you mean rock64?": imageHCL("k", "v1.14.4",
				`schematic = "overlay: {name: rock46, options: {a: hunter2}}"`),
			"Warning: schematic: is empty": imageHCL("l", " v1.14.4\n", `schematic = ""`),
			"has no Talos v2.0.0":          `data "talos_image_factory" "this" { version = "2.0.0" }` + "\n",
		}

		s.Config(factoryProvider(factory) + strings.Join(slices.Collect(maps.Values(cases)), ""))
		output := s.Fails("plan")

		for want := range cases {
			assert.Contains(t, output, want)
		}

		assert.Equal(t, 1, strings.Count(output, "must be a full Talos version"), "space around a version is no fault")
		assert.NotContains(t, output, "hunter2")

		s.Config(strings.Replace(factoryProvider(factory), "//", "//me:hunter2@", 1) + imageHCL("this", "v1.14.4"))
		output = s.Fails("plan")
		assert.Contains(t, output, "image_factory_url: must hold no credentials")
		assert.NotContains(t, output, "hunter2")
	})
}

func TestImagePlansWithoutTheFactoryAndFollowsItsAddress(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		const id = "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9"

		first, second := talostest.NewFactory(t, talostest.FactoryOptions{}), talostest.NewFactory(t, talostest.FactoryOptions{})
		images := imageHCL("this", "v1.14.4", `architecture = "arm64"`, `overlay { name = "rpi_generic" }`) + imageHCL("vultr", "v1.14.4", `platform = "vultr"`)

		first.SetDown(true)
		s.Config(factoryProvider(first) + images)
		output := s.Fails("apply")
		assert.Contains(t, output, "Warning: the image's version and names were not checked")
		assert.Contains(t, output, `schematic_id = "`+id+`"`)
		assert.Contains(t, output, `/schematics: the factory answered 503 Service Unavailable: "service temporarily unavailable"`)

		first.SetDown(false)
		s.Apply()

		s.Config(factoryProvider(second) + images + `data "talos_image_factory" "this" {}`)
		s.Apply()
		s.PlanEmpty()

		files := second.URL() + "/image/" + id + "/v1.14.4/"
		assert.Equal(t, map[string]string{
			"iso": files + "metal-arm64.iso", "disk_image": files + "metal-arm64.raw.xz", "kernel": files + "kernel-arm64",
			"initramfs": files + "initramfs-arm64.xz", "pxe": second.URL() + "/pxe/" + id + "/v1.14.4/metal-arm64",
		}, attrsOf(s, imageAddress, "iso", "disk_image", "kernel", "initramfs", "pxe"))
		assert.NotEmpty(t, second.Schematic(id))
		assert.Empty(t, s.Attr("talos_image.vultr", "disk_image"))

		listed := attrsOf(s, "data.talos_image_factory.this", "version", "latest_version", "versions", "extensions", "overlays")
		assert.Equal(t, "v1.14.4", listed["version"])
		assert.Equal(t, "v1.14.4", listed["latest_version"])
		assert.Contains(t, listed["versions"], "v1.15.0-beta.0")
		assert.Contains(t, listed["extensions"], `"siderolabs/zfs"`)
		assert.Contains(t, listed["overlays"], `"siderolabs/sbc-rockchip"`)
	})
}

func TestImageTakesItsIDFromAFactoryWithAuthentication(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		factory := talostest.NewFactory(t, talostest.FactoryOptions{Username: "me", Password: "hunter2", Token: "hunter3"})

		s.Config(factoryProvider(factory, `image_factory_username = "me"`, `image_factory_password = "hunter2"`) + imageHCL("this", "v1.13.9"))
		assert.Contains(t, acctest.OneLine(s.Apply()), "schematic_id = (known after apply)")

		id := s.Attr(imageAddress, "schematic_id")
		assert.Equal(t, "owner: me\ncustomization: {}\n", factory.Schematic(id))

		s.Config(factoryProvider(factory, `image_factory_token = "hunter3"`) + imageHCL("this", "v1.14.4", `schematic = "customization: {}"`))
		assert.Contains(t, s.Apply(), "/metal-installer/"+id+":v1.14.4", "the same schematic's installer is known at plan")
		s.PlanEmpty()
		assert.NotContains(t, s.Read("terraform.tfstate"), "hunter")

		s.Config(factoryProvider(factory) + imageHCL("this", "v1.14.4", `schematic = "customization: {}"`))
		assert.Contains(t, s.Fails("apply"), "401 Unauthorized")
		assert.Equal(t, id, s.Attr(imageAddress, "schematic_id"))
	})
}

func TestImageWithEachArgumentUnknown(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		factory := talostest.NewFactory(t, talostest.FactoryOptions{})
		version := `(local.round == "one" ? "v1.13.9" : "v1.14.4")`
		more := factoryProvider(factory) + fmt.Sprintf(`provider "talos" {
		  alias             = "later"
		  image_factory_url = terraform_data.later.id != "" ? %q : "http://127.0.0.1:1"
		}
		`, factory.URL()) + imageHCL("provider", "v1.14.4", "provider = talos.later") + imageHCL("overlay", "v1.14.4", `architecture = "arm64"
		  overlay {
		    name    = terraform_data.later.id != "" ? "rock64" : null
		    options = { round = local.round }
		  }`)

		applyWithUnknowns(t, s, more, nil, map[string]map[string]string{
			"data talos_image_factory": {"version": version},
			"resource talos_image": {
				"version": version, "platform": `"nocloud"`, "architecture": `"arm64"`, "secureboot": "true",
				"extensions": `["siderolabs/zfs"]`, "extra_kernel_args": `["round=${local.round}"]`, "schematic": `""`,
			},
		})
		assert.Contains(t, factory.Schematic(s.Attr("talos_image.extensions_1", "schematic_id")), "round=two")
		assert.Contains(t, factory.Schematic(s.Attr("talos_image.overlay", "schematic_id")), "round: two")
		assert.Regexp(t, `/nocloud-installer-secureboot/\w{64}:v1.14.4$`, s.Attr("talos_image.version_0", "installer"))
		assert.Equal(t, emptySchematicID, s.Attr("talos_image.provider", "schematic_id"))
	})
}
