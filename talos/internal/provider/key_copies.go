package provider

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// copyPrefix is matched by the usual .gitignore of a Terraform folder.
const copyPrefix = "errored.tfstate.talos-secrets-"

// keyCopies keeps new secrets in a file for as long as the apply runs. A node may get them well before the CLI has
// written state, and a CLI that is killed then would leave it with keys that exist nowhere.
type keyCopies struct {
	folder string // "" for no copies
	mu     sync.Mutex
	// made holds each copy of this process, by path: whether the CLI has been given its secrets.
	made map[string]bool
}

func (k *keyCopies) note(path string, handedOver bool) {
	k.mu.Lock()
	defer k.mu.Unlock()

	k.made[path] = handedOver
}

func (k *keyCopies) own() map[string]bool {
	k.mu.Lock()
	defer k.mu.Unlock()

	return maps.Clone(k.made)
}

func (k *keyCopies) path(secrets string) string {
	return filepath.Join(k.folder, fmt.Sprintf("%s%.4x.yaml", copyPrefix, sha256.Sum256([]byte(strings.Join(talosCAs(secrets), "")))))
}

// write comes before the secrets leave the provider. The step calls the function that it gives as it ends.
func (k *keyCopies) write(ctx context.Context, op *sdkserver.Operation, secrets string) (end func()) {
	if k.folder == "" {
		return func() {}
	}

	path := k.path(secrets)
	k.note(path, false)

	if err := os.WriteFile(path, []byte(secrets), 0o600); err != nil {
		op.Warnf("the new secrets have no copy until state is written, so do not kill this apply\n%v", err)
	}

	return func() {
		k.note(path, ctx.Err() == nil) // A CLI that was interrupted may exit without the answer.

		if op.UnderPulumi() {
			k.removeStored() // It never hangs up.
		}
	}
}

// removeStored is for when the CLI hangs up in good order.
func (k *keyCopies) removeStored() {
	for path, handedOver := range k.own() {
		if handedOver {
			_ = os.Remove(path) // A refresh tries again.
		}
	}
}

// remove is for secrets that a refresh finds in state.
func (k *keyCopies) remove(secrets attr.String) {
	if k.folder != "" {
		_ = os.Remove(k.path(secrets.Value)) // Nearly always there is none.
	}
}

// findKeyCopies points a plan that makes new secrets to those that a killed apply left.
func (s *session) findKeyCopies(op *sdkserver.Operation) {
	files, _ := os.ReadDir(s.copies.folder) // Without a folder there are none.

	for _, file := range files {
		path := filepath.Join(s.copies.folder, file.Name())
		if _, own := s.copies.own()[path]; own || !strings.HasPrefix(file.Name(), copyPrefix) {
			continue
		}

		const wayOut = "An apply was killed before state had them. Rename the file to secrets.yaml, and give that to with_secrets of " +
			"talos_gen_config, or import it into talos_gen_secrets. If no machine has these keys, delete it"

		content, _ := os.ReadFile(path) // The warning is due all the same.
		op.Warnf("the file %s holds secrets that may be in no state\n%s.", file.Name(), wayOut)
		s.coordinator.FoundKeys(rollout.Keys{Holder: "the file " + file.Name(), WayOut: wayOut, Stored: talosCAs(string(content))})
	}
}
