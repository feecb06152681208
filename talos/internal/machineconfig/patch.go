package machineconfig

import (
	"errors"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// MaxPatchSize is the size of the largest patch, in bytes.
const MaxPatchSize = 16 << 20

var errTooLarge = errors.New("is larger than 16 MiB, which is the limit; serve large manifests through cluster.extraManifests")

// Patch is a strategic merge or JSON6902 patch that has been read. It is reusable and safe for concurrent use.
type Patch struct {
	// Argument names the patch in errors and warnings.
	Argument string
	// Tolerant marks a patch that was accepted earlier and is unedited: its unknown keys are dropped with a warning,
	// and its mistakes are warnings.
	Tolerant bool

	steps   []step
	source  string // marks the values that came from this patch
	path    string
	content []byte
}

// step is one YAML document of a patch: a map to merge, or operations.
type step struct {
	merge      *yamltree.Node
	operations []operation
}

// ReadPatch decodes a patch, or the file that it names after an @, and checks the limits.
func ReadPatch(argument, text string) (Patch, error) {
	p := Patch{Argument: argument, source: "patch " + argument}
	if err := p.read(text); err != nil {
		return Patch{}, Problem{Argument: argument, Message: p.inFile(err.Error())}
	}
	return p, nil
}

// File returns the path and bytes of the file that the patch was read from, or "" for an inline patch.
func (p Patch) File() (path string, content []byte) { return p.path, p.content }

// inFile adds the patch's file, if it has one, to a message.
func (p Patch) inFile(message string) string {
	if p.path == "" {
		return message
	}
	return "file " + p.path + ": " + message
}

func (p *Patch) read(text string) error {
	if len(text) > MaxPatchSize {
		return errTooLarge
	}
	text, path, err := Dereference(text)
	if p.path = path; err != nil {
		return err
	} else if path != "" {
		p.content = []byte(text)
	}

	roots, err := readInput(text, p.source)
	if err != nil {
		return err
	}
	for _, root := range roots {
		var next step
		switch {
		case root.Len() == 0 && strings.TrimSpace(root.Text) == "":
			continue
		case root.IsScalar():
			return errors.New(`is plain text, not a YAML or JSON patch; to read a file, write "@" before its path, or use file()`)
		case root.Kind == yamltree.List:
			next.operations, err = readOperations(root.Items)
		case root.Get("op") != nil && root.Get("kind") == nil:
			next.operations, err = readOperations([]*yamltree.Node{root})
		default:
			next.merge = root
		}
		if err != nil {
			return err
		}
		p.steps = append(p.steps, next)
	}
	return nil
}
