package rollout_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/machineconfig/talos114test"
)

// clashingFields have values that are no generated default.
var clashingFields = map[string]string{
	"cluster.aescbcEncryptionSecret": "a2V5", "cluster.secretboxEncryptionSecret": "a2V5", "cluster.id": "a", "cluster.secret": "a",
	"cluster.aggregatorCA": "{crt: YQ==}", "cluster.ca": "{crt: YQ==}", "cluster.serviceAccount": "{key: YQ==}", "cluster.clusterName": "a",
	"cluster.allowSchedulingOnControlPlanes": "false", "cluster.allowSchedulingOnMasters": "false",
	"cluster.controlPlane.endpoint": "'https://192.0.2.1'", "cluster.controlPlane.localAPIServerPort": "443",
	"cluster.apiServer": "{}", "cluster.apiServer.admissionControl": "[{name: a}]", "cluster.apiServer.auditPolicy": "{a: b}",
	"cluster.controllerManager": "{}", "cluster.coreDNS": "{}", "cluster.discovery": "{}", "cluster.network": "{}",
	"cluster.proxy": "{}", "cluster.scheduler": "{}", "machine.controlPlane.controllerManager": "{}", "machine.controlPlane.scheduler": "{}",
	"machine.features.hostDNS": "{}", "machine.features.imageCache": "{}", "machine.features.kubePrism": "{}",
	"machine.features.kubernetesTalosAPIAccess": "{}", "machine.install": "{}", "machine.baseRuntimeSpecOverrides": "{a: b}",
	"machine.nodeLabels": "{a: b}", "machine.nodeAnnotations": "{a: b}", "machine.nodeTaints": "{a: NoSchedule}", "machine.kubelet": "{}",
	"machine.kubelet.nodeIP": "{}", "machine.kubelet.registerWithFQDN": "false", "machine.kubelet.skipNodeRegistration": "false",
}

// The provider and the simulated node each have their own list of clashes.
func TestNodesRefuseTheSameClashes(t *testing.T) {
	t.Parallel()

	// The provider's client hides a node's reasons, so this is machinery's.
	blank := newFixture114(t).blank(machineconfig.Worker)
	talos, err := client.New(t.Context(), client.WithEndpoints(blank.Endpoint()), client.WithTLSConfig(&tls.Config{InsecureSkipVerify: true}))
	require.NoError(t, err)

	defer talos.Close()

	documents := map[string]string{"ResolverConfig": "---\napiVersion: v1alpha1\nkind: ResolverConfig\nhostDNS: {enabled: true}\n"}
	for kind := range talos114.Kinds {
		documents[kind] = "---\napiVersion: v1alpha1\nkind: " + kind + "\n"
	}

	for field, main := range clashingFields {
		for _, key := range slices.Backward(strings.Split(field, ".")) {
			main = "{" + key + ": " + main + "}"
		}

		main += "\n"
		all := main + strings.Join(slices.Collect(maps.Values(documents)), "")
		_, err = talos.ApplyConfiguration(t.Context(), &machine.ApplyConfigurationRequest{Data: []byte(all), DryRun: true})

		var byNode, byPlan []string

		for _, match := range regexp.MustCompile(`(\w+): [\w ]+ already set`).FindAllStringSubmatch(fmt.Sprint(err), -1) {
			byNode = append(byNode, match[1])
		}

		for kind, document := range documents {
			if _, err = patched(main + document); strings.Contains(fmt.Sprint(err), kind+": Talos refuses this document beside") {
				byPlan = append(byPlan, kind)
			}
		}

		assert.NotEmpty(t, byPlan, field)
		assert.ElementsMatch(t, byNode, byPlan, field)
	}
}

func TestANodeTakesEachDocumentAsAPatch(t *testing.T) {
	t.Parallel()

	f := newFixture114(t)
	n, classic := f.dial(f.boot(1, 0).controlPlanes[0]), f.config(machineconfig.ControlPlane, "")
	clashing := 0

	for _, document := range strings.Split(talos114test.Rewrite(t, classic), "---\n")[1:] {
		if _, refusal := n.DryRun(t.Context(), classic+"---\n"+document); refusal != nil {
			clashing++
		}

		config, err := patched(classic, document)
		require.NoError(t, err)

		_, err = n.DryRun(t.Context(), config)
		require.NoError(t, err, document[:50])
	}

	assert.GreaterOrEqual(t, clashing, 14)
}
