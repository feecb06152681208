terraform {
  required_version = ">= 1.11"

  required_providers {
    talos = { source = "terraform.local/local/talos", version = "~> 0.7" }
  }
}

provider "talos" {
  image_factory_url = var.image_factory_url
}

resource "talos_image" "this" {
  version    = var.talos_version
  extensions = var.extensions
}

locals {
  control_planes = [for node in var.nodes : node.address if node.role == "controlplane"]
}

resource "talos_gen_config" "this" {
  cluster_name       = var.cluster_name
  cluster_endpoint   = "https://${var.vip}:6443"
  talos_version      = "v1.13" # the format of the configs, which later releases run too
  kubernetes_version = "1.36.3"
  config_patch       = var.config_patch

  dynamic "node" {
    for_each = var.nodes

    content {
      address          = node.value.address
      role             = node.value.role
      image            = talos_image.this.installer
      insecure         = true # its first config goes to maintenance mode
      cert_fingerprint = node.value.cert_fingerprint

      config_patch = concat(
        [
          yamlencode({ machine = { install = { disk = node.value.install_disk } } }),
          yamlencode({ apiVersion = "v1alpha1", kind = "HostnameConfig", hostname = node.key }),
        ],
        node.value.role != "controlplane" ? [] : [
          yamlencode({ apiVersion = "v1alpha1", kind = "Layer2VIPConfig", name = var.vip, link = node.value.link }),
        ],
        node.value.config_patch,
      )
    }
  }
}

# The VIP is held through etcd, so the Talos API is always reached at a node's own address.
resource "talos_bootstrap" "this" {
  node                = local.control_planes[0]
  control_plane_nodes = local.control_planes
  talos_config        = talos_gen_config.this.talos_config
  wait_for            = "api"
}

output "iso" {
  description = "What to boot a new machine from."
  value       = talos_image.this.iso
}

output "talosconfig" {
  value     = talos_gen_config.this.talos_config
  sensitive = true
}

output "kubeconfig" {
  value     = talos_bootstrap.this.raw
  sensitive = true
}
