package gate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"terraform-provider-talos/talos/internal/gate"
	"terraform-provider-talos/talos/internal/kube"
)

func judge(t *testing.T, kind, expression string, bodies ...string) string {
	t.Helper()

	compiled, err := gate.Compile(expression)
	require.NoError(t, err)

	objects := make([]unstructured.Unstructured, len(bodies))
	for i, body := range bodies {
		head := `{"kind": "` + kind + `", "metadata": {"namespace": "ns", "name": "` + string(rune('a'+i)) + `", "annotations": {"x/y": "1", "other": "private"}}, `
		require.NoError(t, objects[i].UnmarshalJSON([]byte(head+body+"}")))
	}
	return gate.Gate{Objects: kube.Query{Kind: kind, Namespace: "ns"}, Expression: compiled}.Judge(objects)
}

func TestJudge(t *testing.T) {
	const (
		healthy = `object.status.ceph.health == "HEALTH_OK"`
		ok      = `"status": {"ceph": {"health": "HEALTH_OK"}}`
		warn    = `"status": {"ceph": {"health": "HEALTH_WARN", "fsid": "unrelated"}}`
		unmet   = "Thing ns/a does not meet the expression "
	)

	for name, test := range map[string]struct {
		expression string
		objects    []string
		want       string
	}{
		"it holds":        {healthy, []string{ok, ok}, ""},
		"one of two":      {healthy, []string{ok, warn}, `Thing ns/b does not meet the expression (status.ceph.health is "HEALTH_WARN")`},
		"no object":       {healthy, nil, "there is no Thing in namespace ns"},
		"no status yet":   {healthy, []string{`"spec": {}`}, "the expression fails on Thing ns/a (no such key: status)"},
		"not a condition": {"object.status.ceph.health", []string{ok}, "the expression gives a string for Thing ns/a, not true or false"},
		"whole numbers":   {"object.status.ready >= object.spec.want - 1", []string{`"status": {"ready": 2}, "spec": {"want": 3}`}, ""},
		"two values":      {"object.status.ready == object.spec.want", []string{`"status": {"ready": 2}, "spec": {"want": 3}`}, unmet + "(status.ready is 2, spec.want is 3)"},
		"one key":         {`object.metadata.annotations["x/y"] == "2"`, []string{ok}, unmet + `(metadata.annotations.x/y is "1")`},
		"an optional":     {`object.?status.?phase.orValue("") == "Ready"`, []string{ok}, unmet + "(status.phase is not set)"},
		"conditions": {
			`object.status.conditions.exists(c, c.status == "True")`, []string{`"status": {"conditions": [{"status": "False"}]}`},
			unmet + `(status.conditions is [{"status":"False"}])`,
		},
	} {
		assert.Equal(t, test.want, judge(t, "Thing", test.expression, test.objects...), name)
	}
}

func TestAnExpressionThatCostsTooMuchKeepsTheGateShut(t *testing.T) {
	list := func(length int) string { return `"list": [` + strings.Repeat("1, ", length) + "1]" }

	const cubic = "object.list.all(a, object.list.all(b, object.list.all(c, a + b + c > 0)))"

	assert.Empty(t, judge(t, "Thing", cubic, list(10)))
	assert.Contains(t, judge(t, "Thing", cubic, list(1000)), "cost limit exceeded")
}

func TestNoValueOfASecretIsShown(t *testing.T) {
	const data = `"data": {"key": "aHVudGVyMg=="}`

	for _, expression := range []string{`object.data.key == "x"`, `{"a": true}[object.data.key]`} {
		assert.Contains(t, judge(t, "ConfigMap", expression, data), "aHVudGVyMg")
		assert.Equal(t, "Secret ns/a does not meet the expression", judge(t, "Secret", expression, data))
	}
	assert.Empty(t, judge(t, "Secret", "has(object.data.key)", data))
}

func TestCompileRefusesWhatCannotHold(t *testing.T) {
	for expression, want := range map[string]string{
		`object.status.health = "OK"`: "line 1, column 22",
		`status.health == "OK"`:       "undeclared reference to 'status'",
		`"OK"`:                        "gives a string",
		``:                            "is not valid CEL",
	} {
		_, err := gate.Compile(expression)
		assert.ErrorContains(t, err, want, expression)
	}
}
