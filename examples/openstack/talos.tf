provider "talos" {
  image_factory_url = var.image_factory_url
}

resource "talos_image" "this" {
  version    = var.talos_version
  platform   = "openstack"
  extensions = var.extensions
}

resource "talos_gen_config" "this" {
  cluster_name       = var.cluster_name
  cluster_endpoint   = "https://${openstack_networking_floatingip_v2.kubernetes.address}:6443"
  kubernetes_version = var.kubernetes_version
  install_disk       = "/dev/vda"
  install_image      = talos_image.this.installer # so that the user data is already the config that a node keeps
  config_patch       = var.config_patch

  # A floating IP is NAT: it is on none of the node's interfaces, so its certificate must be told.
  additional_sans = openstack_networking_floatingip_v2.control_plane[*].address
}

# A server boots from its user data. From then on these carry each change to it, upgrades too.
resource "talos_apply_config" "control_plane" {
  count = length(openstack_compute_instance_v2.control_plane)

  node         = openstack_networking_floatingip_v2.control_plane[count.index].address
  image        = talos_image.this.installer
  config       = talos_gen_config.this.control_plane_config
  talos_config = talos_gen_config.this.talos_config

  # A new server has the old one's address, so nothing else says that it is new.
  lifecycle {
    replace_triggered_by = [openstack_compute_instance_v2.control_plane[count.index].id]
  }
}

resource "talos_bootstrap" "this" {
  node                = openstack_networking_floatingip_v2.control_plane[0].address
  control_plane_nodes = local.control_plane_ips
  talos_config        = talos_gen_config.this.talos_config
  wait_for            = "api"

  depends_on = [talos_apply_config.control_plane]
}

resource "talos_apply_config" "worker" {
  count = length(openstack_compute_instance_v2.worker)

  endpoint     = openstack_networking_floatingip_v2.control_plane[0].address
  node         = local.worker_ips[count.index]
  image        = talos_image.this.installer
  config       = talos_gen_config.this.worker_config
  talos_config = talos_gen_config.this.talos_config

  # A worker answers only once it has found a control plane, and is updated after them.
  depends_on = [talos_bootstrap.this]

  lifecycle {
    replace_triggered_by = [openstack_compute_instance_v2.worker[count.index].id]
  }
}

resource "talos_health" "this" {
  node                = openstack_networking_floatingip_v2.control_plane[0].address
  control_plane_nodes = local.control_plane_ips
  worker_nodes        = local.worker_ips
  talos_config        = talos_gen_config.this.talos_config

  # Wait for a replaced control plane to join, so that it is safe to replace the next.
  triggers = { for server in openstack_compute_instance_v2.control_plane : server.name => server.id }

  depends_on = [talos_apply_config.worker]
}
