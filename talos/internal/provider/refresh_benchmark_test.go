package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// BenchmarkRefresh is a whole tofu plan. Its memory is that of the provider and of the simulated nodes.
func BenchmarkRefresh(b *testing.B) {
	for _, c := range []struct {
		form        layout
		nodes       int
		dead        bool
		parallelism int
	}{
		{asNodeBlocks, 10, false, 10}, {asNodeBlocks, 100, false, 10}, {asNodeBlocks, 100, true, 10},
		{asForEach, 10, false, 10}, {asForEach, 100, false, 10}, {asForEach, 1000, false, 10},
		{asForEach, 60, true, 10}, {asForEach, 60, true, 100},
	} {
		b.Run(fmt.Sprintf("%s/nodes=%d,dead=%t,parallelism=%d", c.form, c.nodes, c.dead, c.parallelism), func(b *testing.B) {
			s, workers := stackOfWorkers(b, c.form, c.nodes)
			warnings := 0

			if c.dead {
				for _, n := range workers {
					n.Inject(talostest.Hang)
				}

				if warnings = len(workers); c.form == asNodeBlocks {
					warnings = 1
				}
			}

			b.ReportAllocs()

			for b.Loop() {
				output := s.PlanEmpty(fmt.Sprintf("-parallelism=%d", c.parallelism))
				require.Equal(b, warnings, strings.Count(output, "Warning: "))
			}
		})
	}
}

func stackOfWorkers(b *testing.B, form layout, count int) (*acctest.Stack, []*talostest.Node) {
	b.Helper()

	network, s := talostest.NewNetwork(b), acctest.New(b, testcli.Names()[0])
	cluster := &runningCluster{existingCluster: newExistingCluster(b, offlineEndpoint)}
	network.Add(talostest.NodeOptions{Config: cluster.controlPlane})

	body := []string{givenSecrets(s, cluster.secrets)}

	for range count {
		n := network.Add(talostest.NodeOptions{Config: cluster.worker})
		cluster.workers, body = append(cluster.workers, n), append(body, nodeBlock(n, "worker"))
	}

	if form == asNodeBlocks {
		s.Config(genConfigHCL(offlineEndpoint, body...))
	} else {
		s.Config(cluster.provider() + forEachNode("talos_apply_config", cluster.workers, "config = "+acctest.Quote(cluster.worker)))
	}

	s.Apply()

	return s, cluster.workers
}
