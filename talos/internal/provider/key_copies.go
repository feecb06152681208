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
	"terraform-provider-talos/talos/internal/roster"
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

// prefixFor starts the name of each copy of these secrets. It is "" for text that holds no CA's key.
func prefixFor(secrets string) string {
	cas := talosCAs(secrets)
	if len(cas) == 0 {
		return ""
	}

	return fmt.Sprintf("%s%.4x-", copyPrefix, sha256.Sum256([]byte(cas[0])))
}

// copyKeys comes before secrets leave the provider, and copies them if this run made them. The alias that did may be
// done, and its copy gone, before another installs a node. The step calls the function that it gives as it ends.
func (s *session) copyKeys(ctx context.Context, op *sdkserver.Operation, secrets string, made bool) (end func()) {
	k, prefix := &s.copies, prefixFor(secrets)
	if made {
		s.coordinator.Roster.Notices.Post(prefix, "new")
	}

	path := filepath.Join(k.folder, fmt.Sprint(prefix, os.Getpid(), ".yaml"))
	if _, exists := k.own()[path]; exists || k.folder == "" || prefix == "" || s.coordinator.Roster.Notices.Read(prefix) == "" {
		return func() {}
	}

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

// named gives the paths of the copies, made by other processes, whose names start so.
func (k *keyCopies) named(prefix string) (paths []string) {
	files, _ := os.ReadDir(k.folder) // Without a folder there are none.
	own := k.own()

	for _, file := range files {
		path := filepath.Join(k.folder, file.Name())
		if _, isOwn := own[path]; !isOwn && prefix != "" && strings.HasPrefix(file.Name(), prefix) {
			paths = append(paths, path)
		}
	}

	return paths
}

// remove is for secrets that a refresh finds in state.
func (k *keyCopies) remove(secrets attr.String) {
	for _, path := range k.named(prefixFor(secrets.Value)) {
		_ = os.Remove(path) // The next refresh tries again.
	}
}

// findKeyCopies points a plan that makes new secrets to those that a killed apply left.
func (s *session) findKeyCopies(op *sdkserver.Operation) {
	const wayOut = "An apply was killed before state had them. Rename the file to secrets.yaml, and give that to with_secrets of " +
		"talos_gen_config, or import it into talos_gen_secrets. If no machine has these keys, delete it"

	for _, path := range s.copies.named(copyPrefix) {
		holder := "the file " + filepath.Base(path)
		content, _ := os.ReadFile(path) // The warning is due all the same.

		op.Warnf("%s holds secrets that may be in no state\n%s.", holder, wayOut)
		s.coordinator.Roster.FoundKeys(roster.Keys{Holder: holder, WayOut: wayOut, Stored: talosCAs(string(content))})
	}
}
