package genconfig

import (
	"errors"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/problem"
)

// ReadPatches reads the patches of one argument.
func ReadPatches(argument string, texts []string) ([]machineconfig.Patch, error) {
	patches := make([]machineconfig.Patch, len(texts))
	errs := make([]error, len(texts))

	for i, text := range texts {
		patches[i], errs[i] = machineconfig.ReadPatch(problem.Index(argument, i), text)
	}

	return patches, errors.Join(errs...)
}

// CheckPatches checks the known patches of one argument alone. The accepted ones are those in state.
func CheckPatches(argument string, texts, accepted, allowUnknownKinds attr.List) error {
	if !allowUnknownKinds.IsKnown() {
		return nil
	}

	var patches []machineconfig.Patch
	for i, text := range texts.Value {
		patch, err := machineconfig.ReadPatch(problem.Index(argument, i), text)
		// The same apply may write a file.
		if err != nil && !strings.HasPrefix(strings.TrimSpace(text), "@") {
			return err
		}
		if !slices.Contains(accepted.Value, text) {
			patches = append(patches, patch)
		}
	}
	return machineconfig.CheckPatches(patches, attr.NonEmpty(allowUnknownKinds))
}

// patchList is an argument that holds patches.
type patchList struct {
	argument string
	texts    []string
	// accepted are those in state. They passed then, perhaps under the laxer tensor5/talos, and are not refused now.
	accepted []string
}

func (g *Generator) rolePatches(s *State, role machineconfig.Role) []patchList {
	return []patchList{
		{"config_patch", s.Patches.Value, g.Prior.Patches.Value},
		{s.of(role).patchesName, s.of(role).patches.Value, g.Prior.of(role).patches.Value},
	}
}

// fileKey is a file's key in patch_files. The owner is a role, or a node's section of the summary.
func fileKey(owner, text string) string { return owner + "/" + text }

// readPatches reads the lists in order, and adds the digest of each file to files.
func (g *Generator) readPatches(owner string, files map[string]string, lists ...patchList) ([]machineconfig.Patch, error) {
	var (
		all  []machineconfig.Patch
		errs []error
	)

	for _, list := range lists {
		patches, err := g.readList(owner, files, list)
		all, errs = append(all, patches...), append(errs, err)
	}

	return all, errors.Join(errs...)
}

func (g *Generator) readList(owner string, files map[string]string, list patchList) ([]machineconfig.Patch, error) {
	patches, err := ReadPatches(list.argument, list.texts)
	if err != nil {
		return nil, err
	}

	for i, text := range list.texts {
		patches[i].Tolerant = slices.Contains(list.accepted, text)

		path, content := patches[i].File()
		if path == "" {
			continue
		}

		secrets, err := g.loadSecrets()
		if err != nil {
			return nil, err
		}

		key := fileKey(owner, text)
		stored, tracked := g.Prior.PatchFiles.Value[key]
		files[key] = secrets.LastingDigest(content)

		// The digests of 0.4.0 are keyed by the Talos CA. They stay until a rotation begins.
		switch old := secrets.Digest(content); {
		case stored == old && secrets.Phase() == machineconfig.NoPhase:
			files[key] = old
		case tracked && stored != old && stored != files[key]:
			patches[i].Tolerant = false
		}
	}

	return patches, nil
}

// keepFileDigests reads again the files that state has a digest of, and reports whether one changed.
// An inherited config has none: its files may be long gone.
func (g *Generator) keepFileDigests(owner string, lists ...patchList) (changed bool, err error) {
	stored, current := g.Prior.PatchFiles.Value, map[string]string{}

	for _, list := range lists {
		tracked := patchList{argument: list.argument, texts: make([]string, len(list.texts))}

		for i, text := range list.texts {
			if _, ok := stored[fileKey(owner, text)]; ok {
				tracked.texts[i] = text
			}
		}

		if _, err := g.readList(owner, current, tracked); err != nil {
			return false, err
		}
	}

	for key, digest := range current {
		g.files[key] = digest
		changed = changed || digest != stored[key]
	}

	return changed, nil
}
