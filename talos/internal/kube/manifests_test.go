package kube_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/kube"
)

const (
	corednsPath = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
	coredns     = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"kube-system","name":"coredns"},"spec":{"replicas":2}}`
	appsKinds   = `{"resources":[{"name":"deployments/status","kind":"Deployment","namespaced":true},{"name":"deployments","kind":"Deployment","namespaced":true}]}`
	inventory   = "GET /api/v1/namespaces/kube-system/configmaps/talos-bootstrap-manifests-inventory"
)

func TestSyncManifestsKeepsWhatUsersDid(t *testing.T) {
	t.Parallel()

	scaledBy := func(manager string) string {
		return `{"metadata":{"managedFields":[{"manager":"` + manager + `","fieldsV1":{"f:spec":{"f:replicas":{}}}}]}}`
	}

	for name, test := range map[string]struct{ live, inventory, wantSpec string }{
		"missing":           {wantSpec: `{"replicas":2}`},
		"synced before":     {live: scaledBy("talosctl"), wantSpec: `{"replicas":2}`},
		"scaled":            {live: scaledBy("kubectl"), wantSpec: `{}`},
		"removed":           {inventory: `{"data":{"kube-system_coredns_apps_Deployment":""}}`},
		"handed to Helm":    {live: `{"metadata":{"annotations":{"meta.helm.sh/release-name":"dns"}}}`},
		"handed to Flux":    {live: `{"metadata":{"labels":{"kustomize.toolkit.fluxcd.io/name":"dns"}}}`},
		"another inventory": {live: `{"metadata":{"annotations":{"config.k8s.io/owning-inventory":"other"}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			answers := map[string][]answer{"GET /apis/apps/v1": {ok(appsKinds)}, "PATCH " + corednsPath: {ok(`{}`)}}
			if test.live != "" {
				answers["GET "+corednsPath] = []answer{ok(test.live)}
			}

			if test.inventory != "" {
				answers[inventory] = []answer{ok(test.inventory)}
			}

			client, api := serve(t, answers)
			require.NoError(t, client.SyncManifests(t.Context(), []json.RawMessage{json.RawMessage(coredns)}))

			applied := api.sent("PATCH " + corednsPath)
			if test.wantSpec == "" {
				assert.Empty(t, applied)

				return
			}

			require.Len(t, applied, 1)
			assert.Contains(t, applied[0], `"spec":`+test.wantSpec)
			assert.Contains(t, applied[0], `"config.k8s.io/owning-inventory":"talos-bootstrap-manifests-inventory"`)
		})
	}
}

func TestARefusedManifestShowsNoValueAndStopsNoOther(t *testing.T) {
	t.Parallel()

	client, api := serve(t, map[string][]answer{
		"GET /api/v1":       {ok(`{"resources":[{"name":"secrets","kind":"Secret","namespaced":true}]}`)},
		"GET /apis/apps/v1": {ok(appsKinds)},
		"PATCH /api/v1/namespaces/default/secrets/token": {{code: http.StatusUnprocessableEntity, body: `{"kind":"Status","apiVersion":"v1",
			"status":"Failure","code":422,"message":"bad hunter2","details":{"causes":[{"reason":"FieldValueInvalid","field":"type","message":"hunter2"}]}}`}},
		"PATCH " + corednsPath: {ok(`{}`)},
	})

	err := client.SyncManifests(t.Context(), []json.RawMessage{
		json.RawMessage(coredns),
		json.RawMessage(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"token"},"type":"hunter2"}`),
		json.RawMessage(`{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w"}}`),
	})

	require.ErrorContains(t, err, "syncing Secret token: the API server answered 422 Unprocessable Entity, type: FieldValueInvalid")
	require.ErrorContains(t, err, "syncing Widget w: the cluster does not serve this kind in example.com/v1")
	assert.NotContains(t, err.Error(), "hunter2")
	assert.Len(t, api.sent("PATCH "+corednsPath), 1)
}

func TestSyncUserManifestsOverwritesAndWaitsForNewKinds(t *testing.T) {
	t.Parallel()

	const widget = "/apis/example.com/v1/widgets/w"

	client, api := serve(t, map[string][]answer{
		"GET /apis/apps/v1":    {ok(appsKinds)},
		"GET " + corednsPath:   {ok(`{"metadata":{"managedFields":[{"manager":"kubectl","fieldsV1":{"f:spec":{"f:replicas":{}}}}]}}`)},
		"PATCH " + corednsPath: {ok(`{}`)},
		"GET /apis/apps/v1/namespaces/default/deployments/cni": {ok(`{"metadata":{"annotations":{"meta.helm.sh/release-name":"cni"}}}`)},

		"GET /apis/apiextensions.k8s.io/v1":                                                 {ok(`{"resources":[{"name":"customresourcedefinitions","kind":"CustomResourceDefinition"}]}`)},
		"PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com": {ok(`{}`)},
		"GET /apis/example.com/v1":                                                          {{code: http.StatusNotFound}, ok(`{"resources":[{"name":"widgets","kind":"Widget"}]}`)},
		"PATCH " + widget:                                                                   {ok(`{}`)},
	})

	objects, err := kube.SplitManifest(`# only a comment
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}
---
apiVersion: v1
kind: List
items:
  - ` + coredns + `
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: cni}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {names: {kind: Widget}}}
`)
	require.NoError(t, err)
	require.Len(t, objects, 4)

	skipped, err := client.SyncUserManifests(t.Context(), objects)
	require.NoError(t, err)
	assert.Equal(t, []string{"Deployment default/cni (another tool manages it)"}, skipped)
	assert.Len(t, api.sent("PATCH "+widget), 1)
	assert.Contains(t, api.sent("PATCH " + corednsPath)[0], `"replicas":2`)

	_, err = kube.SplitManifest("password: [hunter2")
	assert.EqualError(t, err, "is not a stream of Kubernetes objects in YAML")
}

func TestAnEditedJobIsToldToTakeANewName(t *testing.T) {
	t.Parallel()

	const path = "/apis/batch/v1/namespaces/default/jobs/install"

	client, _ := serve(t, map[string][]answer{
		"GET /apis/batch/v1": {ok(`{"resources":[{"name":"jobs","kind":"Job","namespaced":true}]}`)},
		"GET " + path:        {ok(`{"metadata":{"name":"install"}}`)},
		"PATCH " + path: {{code: http.StatusUnprocessableEntity, body: `{"kind":"Status","apiVersion":"v1","status":"Failure","code":422,
			"reason":"Invalid","details":{"causes":[{"reason":"FieldValueInvalid","field":"spec.template"}]}}`}},
	})

	err := client.SyncManifests(t.Context(), []json.RawMessage{json.RawMessage(`{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"install"}}`)})
	require.ErrorContains(t, err, "a Job cannot change once it exists, so rename it")
}
