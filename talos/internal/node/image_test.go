package node_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
)

func TestParseImageReadsWhatTheNameTells(t *testing.T) {
	t.Parallel()

	id, digest := strings.Repeat("ab", 32), "sha256:"+strings.Repeat("12", 32)

	type told struct {
		version           node.Version
		schematic, digest string
		custom            bool
	}

	for reference, want := range map[string]told{
		"ghcr.io/siderolabs/installer:v1.13.9":                           {version: "v1.13.9"},
		"mirror.test:5000/ghcr/siderolabs/installer:v1.14.0-rc.1":        {version: "v1.14.0-rc.1"},
		"[::1]:5000/siderolabs/installer:v1.13.9@" + digest:              {version: "v1.13.9", digest: digest},
		"ghcr.io/siderolabs/installer@" + digest:                         {digest: digest},
		"ghcr.io/siderolabs/installer:latest":                            {},
		"factory.talos.dev/metal-installer-secureboot/" + id + ":v1.9.0": {version: "v1.9.0", schematic: id},
		"factory.talos.dev/installer/" + id + "@" + digest:               {schematic: id, digest: digest},
		"ghcr.io/siderolabs/installer:v1.13.9-nvidia":                    {version: "v1.13.9", custom: true},
		"registry.test/own/installer:v1.13.9":                            {version: "v1.13.9", custom: true},
		"registry.test/own/installer:v3.0.1":                             {custom: true},
		"registry.test/own/installer:v1.0.0":                             {custom: true},
	} {
		image, err := node.ParseImage(reference)
		require.NoError(t, err, reference)
		assert.Equal(t, want, told{image.Version, image.Schematic, image.Digest, image.Custom}, reference)
		assert.Equal(t, reference, image.String())
	}
}

func TestParseImageRefusesWhatIsNoReference(t *testing.T) {
	t.Parallel()

	for reference, want := range map[string]string{
		"":                                       "is not an image reference",
		"https://user:hunter2@ghcr.io/a:v1.13.9": "is not an image reference",
		"ghcr.io/siderolabs/installer:v1.13.9\n": "is not an image reference",
		"ghcr.io/siderolabs/installer:":          "is not an image reference",
		"ghcr.io/siderolabs/installer@sha256:12": "is not an image reference",
		"registry.test:5000/installer":           "has neither a tag nor a digest",
		"v1.13.9":                                "has neither a tag nor a digest",
	} {
		_, err := node.ParseImage(reference)
		require.ErrorContains(t, err, want, reference)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCheckUpgrade(t *testing.T) {
	t.Parallel()

	for _, test := range []struct {
		from, to node.Version
		refusal  string
	}{
		{"v1.13.9", "v1.13.0", ""},
		{"v1.11.0", "v1.13.9", ""},
		{"v1.13.9", "v1.12.6", ""},
		{"v1.12.6", "v1.14.0", ""},
		{"v1.15.0", "v1.14.0", ""},
		{"v1.13.9", "", ""},
		{"v1.10.9", "v1.13.9", "upgrade from v1.10.9 to v1.13.9; go one minor version at a time, next to v1.11"},
		{"v1.7.7", "v1.9.0", "next to v1.8"},
		{"v1.11.5", "v1.14.0", "next to v1.12"},
		{"v1.13.9", "v2.0.0", "does not support an upgrade"},
		{"v1.13.9", "v1.11.5", "does not support a downgrade"},
		{"v1.16.0", "v1.14.0", "does not support a downgrade"},
	} {
		if err := test.from.CheckUpgrade(test.to); test.refusal == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, test.refusal)
		}
	}
}

func TestSameImage(t *testing.T) {
	const sidero, custom = "ghcr.io/siderolabs/installer:", "registry.example/own/installer:"

	one, other := "@sha256:"+strings.Repeat("1", 64), "@sha256:"+strings.Repeat("2", 64)

	for names, want := range map[[2]string]bool{
		{sidero + "v1.13.9", "mirror.example/siderolabs/installer:v1.13.9"}:                               true,
		{sidero + "v1.13.9", sidero + "v1.13.9" + one}:                                                    true,
		{custom + "a" + one, custom + "b" + one}:                                                          true,
		{sidero + "v1.13.9", sidero + "v1.13.8"}:                                                          false,
		{sidero + "v1.13.9" + one, sidero + "v1.13.9" + other}:                                            false,
		{sidero + "v1.13.9", custom + "v1.13.9"}:                                                          false,
		{sidero + "v1.13.9", "factory.talos.dev/metal-installer/" + strings.Repeat("a", 64) + ":v1.13.9"}: false,
	} {
		a, aErr := node.ParseImage(names[0])
		b, bErr := node.ParseImage(names[1])
		require.NoError(t, errors.Join(aErr, bErr))
		assert.Equal(t, want, a.Same(b), names)
		assert.Equal(t, want, b.Same(a), names)
	}
}
