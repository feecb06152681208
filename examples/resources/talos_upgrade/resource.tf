variable "talos_config" {
  type      = string
  sensitive = true
}

# Control planes upgrade one at a time, with no depends_on between them.
resource "talos_upgrade" "control_plane" {
  for_each = toset(["192.0.2.11", "192.0.2.12", "192.0.2.13"])

  node         = each.value
  image        = "ghcr.io/siderolabs/installer:v1.13.9"
  talos_config = var.talos_config
}

# A worker's drain needs a kubeconfig, which its endpoint, a control plane, issues.
resource "talos_upgrade" "worker" {
  for_each = toset(["192.0.2.21", "192.0.2.22"])

  endpoint     = "192.0.2.11"
  node         = each.value
  image        = "factory.talos.dev/metal-installer/376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba:v1.13.9"
  talos_config = var.talos_config

  depends_on = [talos_upgrade.control_plane]
}
