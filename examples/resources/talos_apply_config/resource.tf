resource "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = "https://k8s.example.com:6443"
}

# A change reaches these one at a time, each healthy again before the next.
resource "talos_apply_config" "control_plane" {
  for_each = { cp1 = "192.0.2.11", cp2 = "192.0.2.12", cp3 = "192.0.2.13" }

  node         = each.value
  insecure     = true # it waits in maintenance mode for its first config
  image        = "ghcr.io/siderolabs/installer:v1.13.9"
  config       = talos_gen_config.this.control_plane_config
  config_patch = [yamlencode({ machine = { network = { hostname = each.key } } })]
  talos_config = talos_gen_config.this.talos_config
}
