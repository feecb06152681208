//go:build e2e

package provider_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestE2EADeadControlPlaneIsReplacedWithNoLostWriteAndASecretComesBackOnNewMachines(t *testing.T) {
	r := startDeadNodesRunbook(t, acctest.New(t, "tofu").RealPace(), talostest.RealKubernetes())

	etcd, err := r.EtcdClient()
	require.NoError(t, err)

	var (
		writer       errgroup.Group
		acknowledged []string
	)

	writing, stop := context.WithCancel(t.Context())
	defer stop()

	// Each write must get through, if need be after an election.
	writer.Go(func() error {
		for i := 0; writing.Err() == nil; i++ {
			key := "/swap/" + strconv.Itoa(i)
			if err := etcd.Put(t.Context(), key, "written"); err != nil {
				return err
			}

			acknowledged = append(acknowledged, key)

			time.Sleep(10 * time.Millisecond)
		}

		return nil
	})

	r.replace()
	stop()
	require.NoError(t, writer.Wait(), "a write found no quorum")

	// The new member has them too.
	etcd, err = r.EtcdClient()
	require.NoError(t, err)

	etcd.Endpoints = slices.DeleteFunc(etcd.Endpoints, func(url string) bool { return !strings.Contains(url, r.nodes[14].Address()+":") })

	stored, err := etcd.List(t.Context(), "/swap/")
	require.NoError(t, err)
	require.NotEmpty(t, acknowledged)
	require.Subset(t, slices.Collect(maps.Keys(stored)), acknowledged)
	t.Logf("%d writes were acknowledged and kept", len(acknowledged))

	r.recoverSecret()
}
