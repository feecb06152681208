package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func checkReadme(text string) (int, error) {
	return check(fstest.MapFS{
		"README.md":        {Data: []byte("# Top\n" + text)},
		"docs/a guide.md":  {Data: []byte("# Set `talos_version`, twice\n## Limits\n## Limits\n<a id=\"nested--node\"></a>\n```\n# Comment\n```\n")},
		"examples/main.tf": {},
	})
}

func TestSoundLinksPass(t *testing.T) {
	count, err := checkReadme("[a](#top) [b](docs/a%20guide.md#set-talos_version-twice) [c](examples) [d](/examples/main.tf#L1)\n" +
		"[e](docs/a%20guide.md#limits-1) [`f`](docs/a%20guide.md#nested--node) [web](https://example.com/x.md)\n" +
		"`[code](nowhere)`\n```\n[code](nowhere)\n```\n")
	require.NoError(t, err)
	assert.Equal(t, 6, count)
}

func TestBrokenLinksFail(t *testing.T) {
	for text, want := range map[string]string{
		"[a](docs/gone.md)":               "README.md: docs/gone.md: no such file",
		"[a]: docs/gone.md":               "README.md: docs/gone.md: no such file",
		"[a](../outside.md)":              "README.md: ../outside.md: no such file",
		"[a](#bottom)":                    "README.md: #bottom: no such heading",
		"[a](docs/a%20guide.md#comment)":  "README.md: docs/a%20guide.md#comment: no such heading",
		"[a](docs/a%20guide.md#limits-2)": "README.md: docs/a%20guide.md#limits-2: no such heading",
	} {
		_, err := checkReadme(text)
		assert.EqualError(t, err, want)
	}
}
