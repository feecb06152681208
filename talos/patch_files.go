package talos

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// fileDigests reads the @file patches of a plan or state. It gives none where state has no secret to key them with.
func fileDigests(o object) map[string]string {
	key := o.str("secrets") + o.str("config")
	if key == "" {
		return nil
	}

	texts := slices.Concat(o.strs("config_patch"), o.strs("config_patch_control_plane"), o.strs("config_patch_worker"))
	if value := o["node"]; present(value) && value.Type().IsListType() {
		for _, block := range o.blocks("node") {
			texts = append(texts, block.strs("config_patch")...)
		}
	}

	digests := map[string]string{}

	for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
		if !strings.HasPrefix(strings.TrimSpace(text), "@") {
			continue
		}

		// One that cannot be read is the plan's to report.
		patch, _ := machineconfig.ReadPatch("", text)
		if path, content := patch.File(); path != "" {
			mac := hmac.New(sha256.New, []byte(key))
			mac.Write(content)
			digests[path] = fmt.Sprintf("%.8x", mac.Sum(nil))
		}
	}

	return digests
}

// checkFilesAsPlanned refuses a file that was edited after the refresh of a saved plan. Terraform plans again at
// apply, and would report each value that then differs as a bug in the provider.
func (r resourceType) checkFilesAsPlanned(c *call) error {
	refreshed := c.notes.RefreshedFiles

	edited := slices.ContainsFunc(slices.Collect(maps.Keys(r.attributes)), func(name string) bool {
		return !c.config.isNull(name) && c.changed(name)
	})

	// With nothing else to apply, this is a new plan without a refresh.
	if len(refreshed) == 0 || !edited && maps.Equal(refreshed, c.notes.AppliedFiles) {
		return nil
	}

	var errs []error

	current := fileDigests(c.prior)

	for _, path := range slices.Sorted(maps.Keys(current)) {
		if digest, read := refreshed[path]; read && digest != current[path] {
			errs = append(errs, fmt.Errorf("the patch file %s changed since the plan; plan again, with a refresh", path))
		}
	}

	return errors.Join(errs...)
}
