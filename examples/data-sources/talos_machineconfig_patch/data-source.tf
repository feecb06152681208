resource "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = "https://k8s.example.com:6443"
}

data "talos_machineconfig_patch" "worker" {
  for_each = toset(["worker-1", "worker-2"])

  config       = talos_gen_config.this.worker_config
  config_patch = [yamlencode({ machine = { network = { hostname = each.key } } })]
}

output "user_data" {
  value     = { for name, worker in data.talos_machineconfig_patch.worker : name => worker.patched_config }
  sensitive = true
}
