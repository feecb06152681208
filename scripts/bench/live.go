package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"terraform-provider-talos/talos/talostest"
)

const clusterStack = requiredProvider + `
resource "talos_gen_config" "this" {
  cluster_name     = "bench"
  cluster_endpoint = %q

  node {
    address  = %q
    role     = "controlplane"
    insecure = true
  }
}

locals {
  control_plane = talos_gen_config.this.node[0].address
}
`

const workersStack = `
resource "talos_apply_config" "worker" {
  for_each     = toset(split(" ", %q))
  node         = each.key
  insecure     = true
  talos_config = talos_gen_config.this.talos_config
  config       = talos_gen_config.this.worker_config
  config_patch = [yamlencode({ machine = { network = { hostname = "w-${replace(each.key, ".", "-")}" } } })]
}
`

const backupStack = `
resource "talos_bootstrap" "this" {
  node                = local.control_plane
  talos_config        = talos_gen_config.this.talos_config
  recover_from_url_wo = fileexists("restore") ? %[1]q : null
}

resource "talos_etcd_snapshot" "this" {
  node          = talos_bootstrap.this.node
  talos_config  = talos_gen_config.this.talos_config
  upload_url_wo = %[1]q
}
`

// measureLiveNodes takes the difference between 1 and 101 workers, which leaves out what the provider spends once.
func measureLiveNodes(dir string, runs int) (perNode time.Duration, _ error) {
	network, err := talostest.Open()
	if err != nil {
		return 0, err
	}
	defer network.Close()

	var cpu [2]timings

	for i, workers := range []int{1, targetNodes + 1} {
		addresses := make([]string, workers)
		for j := range addresses {
			addresses[j] = network.Add(talostest.NodeOptions{}).Address()
		}

		s, err := newStack(dir, "metered", fmt.Sprintf(clusterStack, network.KubernetesEndpoint(), network.Add(talostest.NodeOptions{}).Address())+
			fmt.Sprintf(workersStack, strings.Join(addresses, " ")))
		if err != nil {
			return 0, err
		}

		var elapsed timings

		for range runs {
			started := time.Now()

			used, err := s.metered("plan", "-detailed-exitcode")
			if err != nil {
				return 0, err
			}

			cpu[i], elapsed = append(cpu[i], used.cpu.Round(time.Millisecond)), append(elapsed, time.Since(started).Round(time.Millisecond))
		}

		fmt.Printf("%5d live workers    %s, of the provider's CPU %s\n", workers, elapsed, cpu[i])
	}

	return (cpu[1].median() - cpu[0].median()) / targetNodes, nil
}

// measureSnapshot moves one from a node to a URL and back, and gives the most memory that the provider had.
func measureSnapshot(dir string, mebibytes int) (int64, error) {
	network, err := talostest.Open()
	if err != nil {
		return 0, err
	}
	defer network.Close()

	object := filepath.Join(dir, "object")
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			http.ServeFile(w, r, object)
		} else if err := store(object, r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}))
	defer bucket.Close()

	n := network.Add(talostest.NodeOptions{SnapshotPadding: mebibytes})

	s, err := initStack(dir, "metered", fmt.Sprintf(clusterStack, network.KubernetesEndpoint(), n.Address())+fmt.Sprintf(backupStack, bucket.URL+"/snapshot"))
	if err != nil {
		return 0, err
	}

	up, err := s.metered("apply", "-auto-approve")
	if err != nil {
		return 0, err
	}

	n.Wipe()

	info, err := os.Stat(object)
	if err = errors.Join(err, network.Settle(), os.WriteFile(filepath.Join(string(s), "restore"), nil, 0o600)); err != nil {
		return 0, err
	}

	down, err := s.metered("apply", "-auto-approve", "-replace=talos_bootstrap.this")
	if err == nil && n.Calls("EtcdRecover") != 1 {
		err = errors.New("the snapshot was not restored")
	}

	fmt.Printf("A snapshot of %.1f GB: %.0f MB of memory for the backup, and %.0f MB for the restore\n",
		float64(info.Size())/1e9, float64(up.memory)/1e6, float64(down.memory)/1e6)

	return max(up.memory, down.memory), err
}

func store(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}

	_, err = io.Copy(file, content)

	return errors.Join(err, file.Close())
}
