//go:build e2e

package provider_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// The real programs are heavy, so these tests run one at a time, each under one CLI.

func TestE2ERealKubectlWorksAndAnUpgradeReachesKubeProxy(t *testing.T) {
	r := newRollingStack(t, acctest.New(t, testcli.Names()[len(testcli.Names())-1]).RealPace(), asNodeBlocks, 1, 1, talostest.RealKubernetes())
	kubeProxyImage := func() string {
		return r.kubectl("--namespace=kube-system", "get", "daemonset", "kube-proxy", "--output=jsonpath={.spec.template.spec.containers[0].image}")
	}

	assert.Contains(t, r.kubectl("get", "namespaces", "--output=name"), "namespace/kube-system")
	assert.Equal(t, "registry.k8s.io/kube-proxy:v1.34.3", kubeProxyImage())

	r.kubernetes = "1.35.2"
	r.write()
	r.Apply()

	assert.Equal(t, "registry.k8s.io/kube-proxy:v1.35.2", kubeProxyImage())
	assert.False(t, r.KubeletGotAhead())
}

func TestE2ERealEtcdKeepsEveryWriteThroughARollout(t *testing.T) {
	// A change of leader pauses writes for a second or two. Without quorum none would get through.
	const electionLimit = 15 * time.Second

	r := newRollingStack(t, acctest.New(t, testcli.Names()[0]), asForEach, 3, 0, talostest.RealEtcd())

	etcd, err := r.EtcdClient()
	require.NoError(t, err)

	put := func(key string) error {
		ctx, cancel := context.WithTimeout(t.Context(), electionLimit)
		defer cancel()

		return etcd.Put(ctx, key, "written")
	}

	var acknowledged []string

	stop, stopped := make(chan struct{}), make(chan error)

	go func() {
		for i := 0; ; i++ {
			key := "/rollout/" + strconv.Itoa(i)
			if err := put(key); err != nil {
				stopped <- err

				return
			}

			acknowledged = append(acknowledged, key)

			select {
			case <-stop:
				close(stopped)

				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()

	// Each node stays down until a write has got through without it, which proves that the other two have quorum.
	for _, n := range r.controlPlanes {
		n.Inject(talostest.NeverReturns)
	}

	r.setRound("second")
	command := r.Stack.Start("apply")

	for down := map[*talostest.Node]bool{}; len(down) < len(r.controlPlanes); {
		var next *talostest.Node

		require.Eventually(t, func() bool {
			for _, n := range r.controlPlanes {
				if !n.Up() && !down[n] {
					next = n
				}
			}

			return next != nil
		}, 3*time.Minute, 5*time.Millisecond)

		require.NoError(t, put("/without/"+next.Address()))

		down[next] = true
		next.Heal()
	}

	output, err := command.Wait()
	require.NoError(t, err, output)

	close(stop)
	require.NoError(t, <-stopped, "a write found no quorum")

	stored, err := etcd.List(t.Context(), "/rollout/")
	require.NoError(t, err)
	require.NotEmpty(t, acknowledged)

	for _, key := range acknowledged {
		require.Contains(t, stored, key)
	}

	t.Logf("%d writes were acknowledged and kept", len(acknowledged))
	r.assertRolled("second")
}
