// Package imageref reads image references with the library that Talos pulls them by.
package imageref

import (
	_ "crypto/sha256" // The library takes only digests whose algorithm is linked.
	_ "crypto/sha512"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/distribution/reference"
)

// The public Image Factory, and its ID for a schematic that changes nothing.
const (
	PublicFactory  = "factory.talos.dev"
	EmptySchematic = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
)

var (
	schematicID = regexp.MustCompile(`^[0-9a-f]{64}$`)
	// nearSchematicID is too long for a Git commit.
	nearSchematicID = regexp.MustCompile(`^[0-9a-f]{41,}$`)
	installerFolder = regexp.MustCompile(`installer(-secureboot)?$`)
)

// Reference is an image's name in parts. Those that it lacks are "".
type Reference struct{ Repository, Tag, Digest, Schematic string }

// Parse does not quote the text in its error, as a URL may hold a password.
func Parse(text string) (Reference, error) {
	named, err := reference.ParseNormalizedNamed(text)
	switch {
	case strings.Contains(text, "://"):
		return Reference{}, errors.New("is not an image reference but a URL; leave out the part up to ://")
	case err != nil:
		return Reference{}, errors.New("is not an image reference, which is REGISTRY/PATH:TAG with the path in small letters")
	}

	r := Reference{Repository: named.Name()}
	if tagged, ok := named.(reference.Tagged); ok {
		r.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		r.Digest = digested.Digest().String()
	}

	switch last := path.Base(r.Repository); {
	case schematicID.MatchString(last):
		r.Schematic = last
	case installerFolder.MatchString(path.Dir(r.Repository)) && (reference.Domain(named) == PublicFactory || nearSchematicID.MatchString(last)):
		return r, fmt.Errorf("has a schematic ID of %d characters, and an ID is 64 hexadecimal digits; copy it again", len(last))
	}
	return r, nil
}
