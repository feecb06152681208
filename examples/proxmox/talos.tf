resource "talos_image" "this" {
  version    = var.talos_version
  platform   = "nocloud"
  extensions = ["siderolabs/qemu-guest-agent"]
}

locals {
  control_planes = { for name, node in var.nodes : name => node.address if node.role == "controlplane" }
  workers        = { for name, node in var.nodes : name => node.address if node.role == "worker" }
}

resource "talos_gen_config" "this" {
  cluster_name       = var.cluster_name
  cluster_endpoint   = "https://${var.network.vip}:6443"
  talos_version      = "v1.13" # the format of the configs, which later releases run too
  kubernetes_version = var.kubernetes_version
  install_disk       = "/dev/sda"
  install_image      = talos_image.this.installer

  # Cilium takes the place of Flannel and kube-proxy.
  config_patch_control_plane = [
    yamlencode({ cluster = { network = { cni = { name = "none" } }, proxy = { disabled = true } } }),
    yamlencode({ apiVersion = "v1alpha1", kind = "Layer2VIPConfig", name = var.network.vip, link = "eth0" }),
  ]
}

resource "talos_apply_config" "control_plane" {
  for_each = local.control_planes

  node             = each.value
  talos_config     = talos_gen_config.this.talos_config
  config           = talos_gen_config.this.control_plane_config
  config_patch     = [yamlencode({ apiVersion = "v1alpha1", kind = "HostnameConfig", hostname = each.key })]
  image            = talos_image.this.installer
  insecure         = true # its first config goes to maintenance mode
  reset_on_destroy = true # it leaves etcd before its VM goes

  lifecycle {
    replace_triggered_by = [proxmox_virtual_environment_vm.node[each.key].id]
  }

  depends_on = [proxmox_virtual_environment_vm.node]
}

resource "talos_apply_config" "worker" {
  for_each = local.workers

  node             = each.value
  talos_config     = talos_gen_config.this.talos_config
  config           = talos_gen_config.this.worker_config
  config_patch     = [yamlencode({ apiVersion = "v1alpha1", kind = "HostnameConfig", hostname = each.key })]
  image            = talos_image.this.installer
  insecure         = true
  reset_on_destroy = true

  lifecycle {
    replace_triggered_by = [proxmox_virtual_environment_vm.node[each.key].id]
  }

  depends_on = [proxmox_virtual_environment_vm.node, talos_apply_config.control_plane]
}

# The API answers without a CNI, so Helm can install one next.
resource "talos_bootstrap" "this" {
  node                = values(local.control_planes)[0]
  control_plane_nodes = values(local.control_planes)
  talos_config        = talos_gen_config.this.talos_config
  wait_for            = "api"

  depends_on = [talos_apply_config.control_plane]
}

resource "talos_health" "this" {
  node         = talos_bootstrap.this.node
  talos_config = talos_gen_config.this.talos_config
  wait_for     = "nodes"

  depends_on = [helm_release.cilium]
}

output "talosconfig" {
  value     = talos_gen_config.this.talos_config
  sensitive = true
}

output "kubeconfig" {
  value     = talos_bootstrap.this.raw
  sensitive = true
}
