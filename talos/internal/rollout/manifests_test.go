package rollout_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/rollout"
)

// closedEndpoint is a port at which no API answers.
const closedEndpoint = "https://127.0.0.1:1"

func (f *fixture) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	f.t.Cleanup(cancel)

	return ctx
}

// reachKubernetesAt starts a new run, with its locks in the folder.
func (f *fixture) reachKubernetesAt(endpoint, folder string) {
	f.run = newRunWith(f.t, rollout.Options{KubernetesEndpoint: endpoint})
	f.ShareFolder(folder)
}

func (f *fixture) object(path string) string {
	f.t.Helper()

	var object map[string]any

	require.NoError(f.t, f.Kubernetes().Get(path, &object))

	return fmt.Sprint(object)
}

func TestAnEditOfTalossManifestsIsPendingUntilItReachesKubernetes(t *testing.T) {
	t.Parallel()

	const coreDNS = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"

	f, folder := newCluster(t, 3, 0), t.TempDir()
	edit := func(tag string) []rollout.Change {
		return f.changes("cluster: {coreDNS: {image: 'dns:"+tag+"'}}", f.controlPlanes[:2]...)
	}

	f.controlPlanes[2].PowerOff()
	f.mustApply(edit("first")...)
	assert.Contains(t, f.object(coreDNS), "dns:first", "a control plane that is down holds no edit back")

	f.controlPlanes[2].PowerOn()
	require.NoError(t, f.Settle())
	f.reachKubernetesAt(closedEndpoint, folder)

	report, err := f.applyWhole(shortWait, edit("second")...)
	require.ErrorContains(t, err, "set the provider's kubernetes_endpoint")
	assert.True(t, report.ManifestsPending)

	f.reachKubernetesAt(f.KubernetesEndpoint(), folder)
	require.True(t, f.ManifestsPending(f.credentials))

	_, err = f.Apply(t.Context(), rollout.Request{SyncManifests: new(f.machine(f.controlPlanes[0]))})
	require.NoError(t, err)
	assert.Contains(t, f.object(coreDNS), "dns:second")
	assert.False(t, f.ManifestsPending(f.credentials))
}

func TestUsersManifestsAreSyncedOnlyOnRequest(t *testing.T) {
	t.Parallel()

	const configMaps = "/api/v1/namespaces/default/configmaps/"

	f := newCluster(t, 1, 0)
	edit := func(name, value string, sync bool, more string) (rollout.Change, string) {
		change := f.changes(fmt.Sprintf(`cluster: {%s inlineManifests: [{name: own, contents: "{apiVersion: v1, kind: ConfigMap, `+
			`metadata: {name: %s, namespace: default}, data: {value: %s}}"}]}`, more, name, value), f.controlPlanes...)[0]
		change.SyncUserManifests = sync

		warnings, err := f.preview([]rollout.Change{change})
		require.NoError(t, err)

		return change, strings.Join(warnings, "\n")
	}

	change, warnings := edit("a", "first", false, "")
	assert.Empty(t, warnings, "Talos creates a new one itself")
	f.mustApply(change)
	require.NoError(t, f.Settle())

	change, warnings = edit("a", "hunter2", false, "")
	assert.Contains(t, warnings, "set sync_manifests = true")
	assert.NotContains(t, warnings, "hunter2")
	f.mustApply(change)
	assert.Contains(t, f.object(configMaps+"a"), "value:first")

	change, warnings = edit("a", "third", true, "")
	assert.Empty(t, warnings)
	f.mustApply(change)
	assert.Contains(t, f.object(configMaps+"a"), "value:third")

	change, _ = edit("b", "fourth", true, "")
	f.mustApply(change)
	assert.Contains(t, f.object(configMaps+"a"), "value:third", "nothing is pruned")

	for _, release := range []string{"v1", "v2"} {
		url := "https://localhost/" + release
		f.AddManifest(url, "{apiVersion: v1, kind: ConfigMap, metadata: {name: extra, namespace: default}, data: {value: "+release+"}}")

		change, _ = edit("b", "fourth", true, "extraManifests: ['"+url+"'],")
		f.mustApply(change)
		assert.Contains(t, f.object(configMaps+"extra"), "value:"+release)
	}

	change, _ = edit("b", "fifth", true, "extraManifests: ['https://localhost/hunter2'],")
	_, err := f.applyWhole(shortWait, change)
	require.ErrorContains(t, err, "still downloading number 1 of its extra manifests")
	assert.NotContains(t, err.Error(), "hunter2")
}
