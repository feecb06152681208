variable "talos_config" {
  type      = string
  sensitive = true
}

locals {
  talos_version = "v1.13.9"
}

# A snapshot before each upgrade, in a file of its own.
resource "talos_etcd_snapshot" "this" {
  node         = "192.0.2.11"
  path         = "${path.root}/backups/before-${local.talos_version}.snapshot"
  talos_config = var.talos_config
}

resource "talos_upgrade" "this" {
  node         = "192.0.2.11"
  image        = "ghcr.io/siderolabs/installer:${local.talos_version}"
  talos_config = var.talos_config

  depends_on = [talos_etcd_snapshot.this]
}
