package provider

import (
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/rollout"
)

const (
	manifestsUnsynced           = "unsynced"
	restartPendingSuffix        = " (restart pending)"
	manifestsVersionDescription = "The Kubernetes version that the manifests are synced to. " +
		"It lags while an upgrade is unfinished, and is `" + manifestsUnsynced + "` after another sync has failed. " +
		"It ends in `" + restartPendingSuffix + "` while Talos's own pods have yet to restart for a new Kubernetes CA."
)

func syncManifestsAttribute() *schema.Schema {
	return optionalBool("Apply a control plane's inline and extra manifests to the running cluster when they are edited, " +
		"and when this is turned on. Nothing is pruned. Defaults to false: Talos then only creates the objects that are missing.")
}

// manifestsState is what a resource with control planes stores of their manifests.
type manifestsState struct {
	version  attr.String
	syncUser attr.Bool
}

func (m manifestsState) restartPending() bool {
	return strings.HasSuffix(m.version.Value, restartPendingSuffix)
}

// synced is the version without what it says of a restart.
func (m manifestsState) synced() attr.String {
	m.version.Value = strings.TrimSuffix(m.version.Value, restartPendingSuffix)

	return m.version
}

// dueAfter reports whether state alone calls for a sync. An edit is the rollout's to find.
func (m manifestsState) dueAfter(prior manifestsState, creating bool) bool {
	return prior.synced().IsSet() && !m.version.Equal(prior.synced()) || !creating && m.syncUser.Value && !prior.syncUser.Value
}

// versionAfterFailure differs from the planned version while a sync or a restart is pending, so that the next plan has an update.
func (m manifestsState) versionAfterFailure(prior manifestsState, report rollout.Report) attr.String {
	version := prior.synced()
	if report.ManifestsPending && (m.version.Equal(version) || !version.IsSet()) {
		version = attr.New(manifestsUnsynced)
	}

	if report.RestartPending {
		version = attr.New(version.Value + restartPendingSuffix)
	}

	return version
}

func (m applyConfigModel) manifests() manifestsState {
	return manifestsState{m.ManifestsVersion, m.SyncManifests}
}

func (m genConfigModel) manifests() manifestsState {
	return manifestsState{m.ManifestsVersion, m.SyncManifests}
}
