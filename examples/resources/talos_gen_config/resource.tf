resource "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = "https://k8s.example.com:6443"

  # Shared patches apply first, then the role's, then the node's.
  config_patch               = [yamlencode({ machine = { time = { servers = ["ntp.example.com"] } } })]
  config_patch_control_plane = [jsonencode([{ op = "remove", path = "/cluster/apiServer/admissionControl" }])]

  node {
    address      = "192.0.2.11"
    role         = "controlplane"
    insecure     = true # it waits in maintenance mode for its first config
    config_patch = [yamlencode({ machine = { network = { hostname = "cp1" } } })]
  }

  node {
    address  = "192.0.2.21"
    role     = "worker"
    insecure = true
  }
}

output "talosconfig" {
  value     = talos_gen_config.this.talos_config
  sensitive = true
}
