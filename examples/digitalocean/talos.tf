provider "talos" {
  image_factory_url = var.image_factory_url
}

resource "talos_image" "this" {
  version    = var.talos_version
  platform   = "digital-ocean"
  extensions = var.extensions
}

resource "talos_gen_config" "this" {
  cluster_name       = var.cluster_name
  cluster_endpoint   = "https://${digitalocean_loadbalancer.kubernetes.ip}:6443"
  kubernetes_version = var.kubernetes_version
  install_disk       = "/dev/vda"
  install_image      = talos_image.this.installer # so that the user data is already the config that a node keeps

  # Droplets have a public address too. These keep the cluster's own traffic in the VPC.
  config_patch = concat([yamlencode({ machine = { kubelet = { nodeIP = { validSubnets = [var.network_cidr] } } } })], var.config_patch)
  config_patch_control_plane = [
    yamlencode({ cluster = { etcd = { advertisedSubnets = [var.network_cidr] } } }),
    # Flannel would take the link of the default route, the public eth0.
    yamlencode({ cluster = { network = { cni = { name = "flannel", flannel = { extraArgs = ["--iface=eth1"] } } } } }),
  ]
}

# A Droplet boots from its user data. From then on these carry each change to it, upgrades too.
resource "talos_apply_config" "control_plane" {
  count = length(digitalocean_droplet.control_plane)

  node         = digitalocean_droplet.control_plane[count.index].ipv4_address
  image        = talos_image.this.installer
  config       = talos_gen_config.this.control_plane_config
  talos_config = talos_gen_config.this.talos_config
}

resource "talos_bootstrap" "this" {
  node                = digitalocean_droplet.control_plane[0].ipv4_address
  control_plane_nodes = digitalocean_droplet.control_plane[*].ipv4_address_private
  talos_config        = talos_gen_config.this.talos_config
  wait_for            = "api"

  depends_on = [talos_apply_config.control_plane]
}

resource "talos_apply_config" "worker" {
  count = var.worker_count

  node         = digitalocean_droplet.worker[count.index].ipv4_address
  image        = talos_image.this.installer
  config       = talos_gen_config.this.worker_config
  talos_config = talos_gen_config.this.talos_config

  # A worker answers only once it has found a control plane, and is updated after them.
  depends_on = [talos_bootstrap.this]
}

resource "talos_health" "this" {
  node                = digitalocean_droplet.control_plane[0].ipv4_address
  control_plane_nodes = digitalocean_droplet.control_plane[*].ipv4_address_private
  worker_nodes        = digitalocean_droplet.worker[*].ipv4_address_private
  talos_config        = talos_gen_config.this.talos_config

  # Wait for a replaced control plane to join, so that it is safe to replace the next.
  triggers = { for droplet in digitalocean_droplet.control_plane : droplet.name => droplet.id }

  depends_on = [talos_apply_config.worker]
}
