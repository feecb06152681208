package provider_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/provider"
	"terraform-provider-talos/talos/talostest"
)

const ownNode, ownFingerprint = "<node>", "<fingerprint>"

// unknownCases writes one copy of a block for each of its arguments, with that argument unknown at
// plan, and one more for each list or map, with just an element unknown. "node." names go into a node block.
// A copy that names ownNode gets a machine of its own, since two resources must not share one.
func unknownCases(kind, typeName string, values map[string]string, newNode func() *talostest.Node) string {
	var hcl strings.Builder

	for _, name := range slices.Sorted(maps.Keys(values)) {
		const later = `(terraform_data.later.id != "" ? %s : null)`

		forms := []string{fmt.Sprintf(later, values[name])}

		if items, ok := strings.CutPrefix(values[name], "["); ok {
			forms = append(forms, "["+fmt.Sprintf(later, strings.TrimSuffix(items, "]"))+", null]")
		} else if key, value, ok := strings.Cut(values[name], " = "); ok && key[0] == '{' {
			forms = append(forms, key+" = "+fmt.Sprintf(later, strings.TrimSuffix(value, "}"))+"}")
		}

		for i, form := range forms {
			arguments := maps.Clone(values)
			arguments[name] = form

			body := bodyOf(arguments)
			if strings.Contains(body, ownNode) {
				n := newNode()
				body = strings.NewReplacer(ownNode, acctest.Quote(n.Address()), ownFingerprint, acctest.Quote(n.Fingerprint())).Replace(body)
			}
			fmt.Fprintf(&hcl, "%s %q \"%s_%d\" {\n%s}\n", kind, typeName, strings.ReplaceAll(name, ".", "_"), i, body)
		}
	}

	return hcl.String()
}

func bodyOf(arguments map[string]string) string {
	var top, node strings.Builder

	for name, value := range arguments {
		if inner, ok := strings.CutPrefix(name, "node."); ok {
			fmt.Fprintf(&node, "%s = %s\n", inner, value)
		} else {
			fmt.Fprintf(&top, "%s = %s\n", name, value)
		}
	}

	if node.Len() > 0 {
		return top.String() + "node {\n" + node.String() + "}\n"
	}

	return top.String()
}

// argumentsOf lists what the schema has, so that a new argument cannot miss this test.
func argumentsOf(t *testing.T, typeName string) []string {
	t.Helper()

	server, err := provider.NewServer(provider.Options{Version: "test"})
	require.NoError(t, err)
	schemas, err := server.GetProviderSchema(t.Context(), &tfprotov5.GetProviderSchemaRequest{})
	require.NoError(t, err)

	maps.Copy(schemas.ResourceSchemas, schemas.DataSourceSchemas)

	var names []string

	add := func(prefix string, block *tfprotov5.SchemaBlock) {
		for _, attribute := range block.Attributes {
			if (attribute.Optional || attribute.Required) && attribute.Name != "id" {
				names = append(names, prefix+attribute.Name)
			}
		}
	}

	add("", schemas.ResourceSchemas[typeName].Block)

	for _, nested := range schemas.ResourceSchemas[typeName].Block.BlockTypes {
		if nested.TypeName == "node" {
			add("node.", nested.Block)
		}
	}

	return names
}

// applyWithUnknowns creates and then updates. Each round makes terraform_data.later unknown again.
func applyWithUnknowns(t *testing.T, s *acctest.Stack, more string, newNode func() *talostest.Node, types map[string]map[string]string) {
	t.Helper()

	var hcl strings.Builder

	for address, values := range types {
		kind, typeName, _ := strings.Cut(address, " ")
		require.ElementsMatch(t, argumentsOf(t, typeName), slices.Collect(maps.Keys(values)), typeName)
		hcl.WriteString(unknownCases(kind, typeName, values, newNode))
	}

	for _, round := range []string{"one", "two"} {
		s.Config(`locals { round = %q }
			resource "terraform_data" "later" { triggers_replace = local.round }
			%s%s`, round, more, &hcl)
		assert.Contains(t, s.Apply(), "(known after apply)")
		s.PlanEmpty()
	}
}

func TestGenConfigWithEachArgumentUnknown(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newExistingCluster(t, offlineEndpoint)
		s.Write("secrets.yaml", cluster.secrets)

		network, nodes := talostest.NewNetwork(t), map[string]*talostest.Node{}
		newNode := func() *talostest.Node {
			n := network.Add(talostest.NodeOptions{})
			nodes[n.Address()] = n

			return n
		}
		values := map[string]string{
			"cluster_name": `"demo-${local.round}"`, "cluster_endpoint": acctest.Quote(offlineEndpoint), "kubernetes_version": `"1.35.2"`,
			"talos_version": `"v1.12"`, "install_disk": `"/dev/sda"`, "install_image": `"example.com/installer:${local.round}"`,
			"additional_sans": `["${local.round}.example.com"]`, "dns_domain": `"cluster.local"`, "persist": "true",
			"registry_mirrors": `{"docker.io" = "https://${local.round}.example.com"}`, "with_cluster_discovery": "true",
			"with_kubespan": "false", "with_docs": "false", "with_examples": "false", "with_secrets": `file("secrets.yaml")`,
			"config_patch": `["machine: {nodeLabels: {stage: ${local.round}}}"]`, "allow_unknown_kinds": `["FutureConfig"]`,
			"config_patch_control_plane": `["machine: {nodeLabels: {a: b}}"]`, "config_patch_worker": `["machine: {nodeLabels: {c: d}}"]`,
			"crt_ttl": `"100h"`, "renew_before": `"1h"`,
			"node.address": ownNode, "node.endpoint": ownNode, "node.role": `"controlplane"`, "node.mode": `"auto"`,
			"node.config_patch": `["machine: {nodeLabels: {e: ${local.round}}}"]`, "node.insecure": "true",
			"node.cert_fingerprint": "[" + ownFingerprint + "]", "node.reset_on_destroy": "false", "node.wipe": `"state"`,
			"node.maintenance_address": ownNode, "node.drain": "false", "sync_manifests": "false",
			"node.image": `"` + stockInstaller + `:v1.13.9"`, "node.reboot_mode": `"default"`, "node.user_disks_to_wipe": `[""]`,
		}

		const dynamicBlock = `resource "talos_gen_config" "dynamic" {
		  cluster_name     = "demo"
		  cluster_endpoint = "https://127.0.0.1:1"
		  with_secrets     = file("secrets.yaml")
		  dynamic "node" {
		    for_each = terraform_data.later.id != "" ? [] : ["127.0.0.1:1"]
		    content {
		      address = node.value
		      role    = "worker"
		    }
		  }
		}
		`

		applyWithUnknowns(t, s, dynamicBlock, newNode, map[string]map[string]string{"resource talos_gen_config": values})

		for _, n := range nodes {
			assert.Equal(t, "two", stageOf(t, n.Config()))
		}

		configs := s.MapAttr("talos_gen_config.config_patch_1", "node_configs")
		require.Len(t, configs, 1)

		for address, config := range configs {
			assert.Equal(t, nodes[address].Config(), config)
		}
	})
}

func TestOtherTypesWithEachArgumentUnknown(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		cluster := newExistingCluster(t, network.KubernetesEndpoint())
		n := network.Add(talostest.NodeOptions{Config: cluster.controlPlane})
		address := acctest.Quote(n.Address())
		s.Write("worker.yaml", cluster.worker)
		s.Write("talosconfig", cluster.talosconfig)

		patch := `["machine: {nodeLabels: {stage: ${local.round}}}"]`

		require.NoError(t, network.Settle())
		require.NoError(t, n.Bootstrap())
		var workers []*talostest.Node

		newWorker := func() *talostest.Node {
			workers = append(workers, network.Add(talostest.NodeOptions{Config: cluster.worker}))

			return workers[len(workers)-1]
		}

		applyWithUnknowns(t, s, "", newWorker, map[string]map[string]string{
			"data talos_machineconfig_patch": {"config": `file("worker.yaml")`, "config_patch": patch, "allow_unknown_kinds": `["FutureConfig"]`},
			"resource talos_gen_secrets":     {"talos_version": `(local.round == "one" ? "v1.6" : "v1.5")`},
			"resource talos_apply_config": connectedTo(ownNode, map[string]string{
				"config": `file("worker.yaml")`, "config_wo": `""`, "config_patch": patch, "allow_unknown_kinds": `["FutureConfig"]`,
				"role": `"worker"`, "mode": `"auto"`, "insecure": "false", "cert_fingerprint": `[""]`,
				"reset_on_destroy": "false", "wipe": `"state"`, "maintenance_address": ownNode, "drain": "false", "sync_manifests": "false",
				"image": `"` + stockInstaller + `:v1.13.9"`, "reboot_mode": `"default"`, "user_disks_to_wipe": `[""]`,
			}),
			"resource talos_bootstrap": connectedTo(address, map[string]string{
				"control_plane_nodes": "[" + address + "]", "wait_for": `"etcd"`, "recover_from": `""`, "recover_from_url_wo": "null",
				"renew_before": `"${length(local.round)}h"`, "store_kubeconfig": "true",
			}),
			"resource talos_health": connectedTo(address, map[string]string{
				"control_plane_nodes": "[" + address + "]", "worker_nodes": `[""]`, "wait_for": `"etcd"`, "triggers": `{round = local.round}`,
			}),
		})
		patched := s.Attr("data.talos_machineconfig_patch.config_patch_1", "patched_config")
		assert.Equal(t, "two", stageOf(t, patched))
		require.NotEmpty(t, workers)

		for _, worker := range workers {
			assert.Equal(t, patched, worker.Config())
		}
	})
}

func TestOperationsWithEachArgumentUnknown(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.13.5", 1, 1)
		controlPlane, worker := acctest.Quote(cluster.controlPlanes[0].Address()), acctest.Quote(cluster.workers[0].Address())
		s.Write("secrets.yaml", cluster.secrets)
		s.Write("talosconfig", cluster.talosconfig)

		get := connectedTo(controlPlane, map[string]string{
			"type": `"disks"`, "resource_id": `"sda"`, "namespace": `"runtime"`, "insecure": "false", "cert_fingerprint": `[""]`,
		})
		delete(get, "talos_config_wo")

		applyWithUnknowns(t, s, "", nil, map[string]map[string]string{
			"data talos_get": get,
			"resource talos_config_new": {
				"with_secrets": `file("secrets.yaml")`, "roles": `["os:reader"]`, "endpoints": "[" + controlPlane + "]",
				"nodes": "[" + worker + "]", "context": "local.round", "crt_ttl": `"100h"`, "renew_before": `"1h"`,
			},
			"resource talos_etcd_snapshot": connectedTo(controlPlane, map[string]string{
				"path": acctest.Quote(filepath.Join(s.Dir, "etcd.snapshot")), "triggers": `{round = local.round}`,
				"upload_url_wo": acctest.Quote(newBucket(t).signed("/etcd.snapshot")),
			}),
			"resource talos_reboot": connectedTo(worker, map[string]string{
				"triggers": `{round = "always"}`, "drain": "false", "mode": `"default"`, "only_if_pending": "false",
			}),
			"resource talos_upgrade": connectedTo(worker, map[string]string{
				"image": `"` + stockInstaller + `:${local.round == "one" ? "v1.13.5" : "v1.13.9"}"`, "drain": "false", "reboot_mode": `"default"`,
			}),
		})
		assert.Equal(t, "v1.13.9", cluster.workers[0].Version())
		assert.Equal(t, 1, cluster.workers[0].Calls("LifecycleService/Upgrade"))
		assert.Equal(t, 13, cluster.workers[0].Reboots(), "one for each talos_reboot, and the upgrade's")
	})
}

// connectedTo adds the arguments that every type about one node has.
func connectedTo(address string, values map[string]string) map[string]string {
	maps.Copy(values, map[string]string{
		"node": address, "endpoint": address, "talos_config": `file("talosconfig")`, "talos_config_wo": `""`,
		"machine_ca": `""`, "machine_crt": `""`, "machine_key": `""`,
	})

	return values
}
