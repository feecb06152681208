//go:build e2e

package provider_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestE2EBothCAsAreRotated(t *testing.T) {
	r := newRollingStack(t, acctest.New(t, "tofu").RealPace(), asNodeBlocks, 3, 1, talostest.RealKubernetes())
	r.kubectl("create", "secret", "generic", "before", "--from-literal=value=kept")

	oldTalos, oldKubernetes, hcl := r.Attr(genConfig, "talos_config"), kubernetesClient(r.Stack), r.Read("main.tf")
	require.Equal(t, http.StatusOK, kubernetesStatus(t, r.Stack, oldKubernetes))

	for _, phase := range rotationPhases {
		r.Write("main.tf", strings.Replace(hcl, "with_secrets =", rotationGuide(t, phase)+"\nwith_secrets =", 1))

		if phase == "issue" {
			r.loseAndRestoreToken()
		}

		r.Apply()
		r.kubectl("get", "secret", "before")
	}

	assert.Equal(t, "2", r.kubectl("get", "deployment", "coredns", "--namespace=kube-system", "--output=go-template={{.metadata.generation}}"), "one restart")

	r.write()
	r.Apply()
	r.PlanEmpty()

	current := r.Attr(genConfig, "talos_config")

	for _, n := range r.nodes() {
		assert.True(t, talosAnswers(t, current, n))
		assert.False(t, talosAnswers(t, withCAOf(t, oldTalos, current), n))
		assert.Zero(t, n.Reboots())
	}

	assert.Equal(t, http.StatusUnauthorized, kubernetesStatus(t, r.Stack, oldKubernetes))
	assert.Equal(t, "kept", r.kubectl("get", "secret", "before", "--output=go-template={{.data.value | base64decode}}"))
	assert.Equal(t, 1, r.MaxAPIServersDown())
	assert.Len(t, r.EtcdMembers(), 3)
}

// loseAndRestoreToken runs the command that the plan's refusal gives.
func (r *rollingStack) loseAndRestoreToken() {
	r.t.Helper()

	r.kubectl("delete", "secret", "--namespace=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token")

	command := regexp.MustCompile("restore it with `(.*?)`").FindStringSubmatch(r.Fails("plan"))
	require.NotNil(r.t, command)

	address := r.nodes()[0].Address()
	r.Write("talosconfig", r.Attr(genConfig, "talos_config"))
	r.Shell("export TALOSCONFIG=talosconfig KUBECONFIG=kubeconfig KUBECACHEDIR=cache\n" + strings.Replace(command[1], "CONTROL_PLANE", address+" -e "+address, 1))
}
