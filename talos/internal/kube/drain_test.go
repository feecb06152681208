package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	getNode   = "GET /api/v1/nodes/w1"
	patchNode = "PATCH /api/v1/nodes/w1"
	listPods  = "GET /api/v1/pods"

	budgetRefusal = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"TooManyRequests","code":429,
		"message":"Cannot evict pod as it would violate the pod's disruption budget.",
		"details":{"causes":[{"reason":"DisruptionBudget","message":"The disruption budget db needs 2 healthy pods and has 2 currently"}]}}`
)

func evict(name string) string { return "POST /api/v1/namespaces/app/pods/" + name + "/eviction" }

func podJSON(name, metadata, phase string) string {
	return fmt.Sprintf(`{"metadata":{"namespace":"app","name":%q,"uid":"uid-%s"%s},"status":{"phase":%q}}`, name, name, metadata, phase)
}

func pods(items ...string) answer { return ok(`{"items":[` + strings.Join(items, ",") + `]}`) }

func TestDrainEvictsOnlyWhatMustLeave(t *testing.T) {
	t.Parallel()

	staying := strings.Join([]string{
		podJSON("agent", `,"ownerReferences":[{"kind":"DaemonSet","controller":true}]`, "Running"),
		podJSON("static", `,"annotations":{"kubernetes.io/config.mirror":"x"}`, "Running"),
		podJSON("done", "", "Succeeded"),
		podJSON("failed", "", "Failed"),
		podJSON("stuck", `,"deletionTimestamp":"2020-01-01T00:00:00Z"`, "Running"),
	}, ",")
	stopping := podJSON("web", fmt.Sprintf(`,"deletionTimestamp":%q`, time.Now().Add(time.Hour).Format(time.RFC3339)), "Running")

	client, api := serve(t, map[string][]answer{
		getNode:   {ok(`{}`)},
		patchNode: {ok(`{}`)},
		listPods: {
			pods(staying, podJSON("web", "", "Running")),
			pods(staying, stopping),
			pods(staying, podJSON("tolerates-the-cordon", "", "Running")),
		},
		evict("web"): {{code: http.StatusCreated, body: `{}`}},
	})

	require.NoError(t, client.Drain(t.Context(), "w1"))

	require.Len(t, api.sent(patchNode), 1)
	assert.Contains(t, api.sent(patchNode)[0], `"unschedulable":true`)
	require.Len(t, api.sent(evict("web")), 1)
	assert.Contains(t, api.sent(evict("web"))[0], `"preconditions":{"uid":"uid-web"}`)
	assert.Len(t, api.sent(listPods), 3, "it waits until the pod is gone")

	for _, name := range []string{"agent", "static", "done", "failed", "stuck", "tolerates-the-cordon"} {
		assert.Empty(t, api.sent(evict(name)), name)
	}
}

func TestDrainNamesThePodAndTheBudgetThatBlockedIt(t *testing.T) {
	t.Parallel()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	db := podJSON("db-0", "", "Running")
	client, _ := serve(t, map[string][]answer{
		getNode:       {ok(`{}`)},
		patchNode:     {ok(`{}`)},
		listPods:      {pods(db), {code: http.StatusServiceUnavailable, then: cancel}},
		evict("db-0"): {{code: http.StatusTooManyRequests, body: budgetRefusal}},
	})

	err := client.Drain(ctx, "w1")
	require.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "draining w1: pod app/db-0 cannot be evicted")
	assert.ErrorContains(t, err, "The disruption budget db needs 2 healthy pods")
}

func TestAnUnregisteredNodeNeedsNoDrain(t *testing.T) {
	t.Parallel()

	client, api := serve(t, nil)

	require.NoError(t, client.Drain(t.Context(), "w1"))
	require.NoError(t, client.Uncordon(t.Context(), "w1"))
	assert.Empty(t, api.sent(listPods))
}

func TestTheUsersCordonIsLeft(t *testing.T) {
	t.Parallel()

	client, api := serve(t, map[string][]answer{getNode: {ok(`{"spec":{"unschedulable":true}}`)}, listPods: {pods()}})

	require.NoError(t, client.Drain(t.Context(), "w1"))
	require.NoError(t, client.Uncordon(t.Context(), "w1"))
	assert.Empty(t, api.sent(patchNode))
}

func TestUncordonOutlastsAnOutage(t *testing.T) {
	t.Parallel()

	client, api := serve(t, map[string][]answer{
		getNode: {
			{code: http.StatusServiceUnavailable},
			ok(`{"metadata":{"annotations":{"terraform-provider-talos/cordoned":"true"}},"spec":{"unschedulable":true}}`),
		},
		patchNode: {ok(`{}`)},
	})

	require.NoError(t, client.Uncordon(t.Context(), "w1"))
	require.Len(t, api.sent(patchNode), 1)
	assert.Contains(t, api.sent(patchNode)[0], `"unschedulable":null`)
}
