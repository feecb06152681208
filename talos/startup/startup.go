// Package startup fits the process to its short life: Terraform starts it three times in every plan.
// Import it for its effect. It imports little, so it runs before the libraries' own initialisation.
package startup

import (
	"crypto/ecdh"
	"crypto/rand"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

func init() {
	silenceUnwantedLogs()
	postponeFirstCollection()

	go prepareHandshake()
}

// silenceUnwantedLogs spares the SDK from writing, and Terraform from parsing, trace lines that are then dropped.
func silenceUnwantedLogs() {
	if !slices.ContainsFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TF_LOG") }) {
		_ = os.Setenv("TF_LOG_SDK", "off") // fails only for a malformed name
	}
}

// postponeFirstCollection lets most runs end without one. After it, the collector keeps its usual pace.
func postponeFirstCollection() {
	// The first is due at 4 MB times this percentage.
	const firstPercent = 400

	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(firstPercent)
		runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
	}
}

// prepareHandshake has another core build the P-521 tables, which the plugin's certificate would wait for.
func prepareHandshake() { _, _ = ecdh.P521().GenerateKey(rand.Reader) }
