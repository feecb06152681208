package talostest_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

// Calls may fail here: what counts is that the cluster comes back whatever interrupts what.
func TestAClusterRecoversFromAnyOrderOfTrouble(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	faults := []talostest.Fault{
		talostest.NeverReturns, talostest.DropApplyReply, talostest.Hang, talostest.UnhealthyEtcd, talostest.APIServerFails,
	}
	configs := map[*talostest.Node][]string{}

	var nodes []*talostest.Node

	for _, base := range []string{f.controlPlane, f.controlPlane, f.controlPlane, f.worker} {
		n := f.Add(talostest.NodeOptions{Config: base, RebootTime: 15 * time.Millisecond})
		nodes, configs[n] = append(nodes, n), []string{base, f.patched(base, livePatch), f.patched(base, rebootPatch)}
	}

	require.NoError(t, nodes[0].Bootstrap())

	random := rand.New(rand.NewPCG(1, 2))

	for range 10 {
		for range 20 {
			n := nodes[random.IntN(len(nodes))]
			ctx, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)

			switch random.IntN(8) {
			case 0:
				n.PowerOff()
			case 1:
				n.PowerOn()
			case 2:
				n.Inject(faults[random.IntN(len(faults))])
			case 3:
				n.Heal()
			case 4:
				_ = f.admin(n).Reboot(ctx)
			case 5:
				_, _ = f.admin(n).COSI.List(ctx, resource.NewMetadata("k8s", "StaticPodStatuses.kubernetes.talos.dev", "", resource.VersionUndefined))
			default:
				_, _ = f.admin(n).ApplyConfiguration(ctx, &machine.ApplyConfigurationRequest{Mode: auto, Data: []byte(configs[n][random.IntN(3)])})
			}

			cancel()
		}

		for _, n := range nodes {
			n.Heal()
			n.PowerOn()
		}

		// A call that its client gave up on may still be starting a reboot.
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for _, n := range nodes {
				version, err := f.Kubernetes().KubeletVersion(n)
				assert.NoError(t, err)
				assert.Equal(t, "v1.34.3", version)
				assert.True(t, n.Up())
			}
		}, patience, tick)

		assert.Equal(t, 1, f.EtcdClusters())
		assert.Len(t, f.EtcdMembers(), 3)
	}
}
