locals {
  talos_minor = tonumber(split(".", var.talos_version)[1])
  boot_image  = openstack_images_image_v2.talos[length(openstack_images_image_v2.talos) - 1].id
}

resource "terraform_data" "first_talos_minor" {
  input = local.talos_minor

  lifecycle {
    ignore_changes = [input]
  }
}

# One image for each minor version since the first: a server is upgraded in place, and may need the image that it was made from.
# Each is downloaded and unpacked on this machine, then uploaded.
resource "openstack_images_image_v2" "talos" {
  count = max(local.talos_minor - terraform_data.first_talos_minor.input, 0) + 1

  name             = "${var.cluster_name}-${var.talos_version}"
  image_source_url = coalesce(var.image_url, talos_image.this.disk_image)
  decompress       = true
  container_format = "bare"
  disk_format      = "raw"

  lifecycle {
    ignore_changes = [name, image_source_url]
  }
}

resource "openstack_compute_servergroup_v2" "control_plane" {
  name     = "${var.cluster_name}-control-plane"
  policies = ["soft-anti-affinity"]
}

locals {
  max_user_data_base64 = 65535
}

resource "openstack_compute_instance_v2" "control_plane" {
  count = length(openstack_networking_port_v2.control_plane)

  name        = openstack_networking_port_v2.control_plane[count.index].name
  flavor_name = var.flavor
  image_id    = local.boot_image
  user_data   = talos_gen_config.this.control_plane_config

  network {
    port = openstack_networking_port_v2.control_plane[count.index].id
  }

  scheduler_hints {
    group = openstack_compute_servergroup_v2.control_plane.id
  }

  # Nodes are created after, and destroyed before, the paths that lead to them.
  depends_on = [
    openstack_lb_members_v2.kubernetes,
    openstack_lb_monitor_v2.kubernetes,
    openstack_networking_secgroup_rule_v2.between_nodes,
    openstack_networking_secgroup_rule_v2.kubernetes_api,
    openstack_networking_secgroup_rule_v2.talos_api,
  ]

  lifecycle {
    # A change to any of these would replace, rebuild or restart all three at once, and etcd with them.
    ignore_changes = [user_data, image_id, flavor_name]

    precondition {
      condition     = length(base64encode(talos_gen_config.this.control_plane_config)) <= local.max_user_data_base64
      error_message = "OpenStack takes 48 KiB of user data. Move large patches to the config_patch of talos_apply_config."
    }

    postcondition {
      condition     = contains(openstack_images_image_v2.talos[*].id, self.image_id)
      error_message = "This would delete the image that the server was made from. Raise talos_version again, or add -replace for the server."
    }
  }
}

resource "openstack_compute_instance_v2" "worker" {
  count = var.worker_count

  name        = openstack_networking_port_v2.worker[count.index].name
  flavor_name = var.flavor
  image_id    = local.boot_image
  user_data   = talos_gen_config.this.worker_config

  network {
    port = openstack_networking_port_v2.worker[count.index].id
  }

  lifecycle {
    ignore_changes = [user_data, image_id, flavor_name]

    precondition {
      condition     = length(base64encode(talos_gen_config.this.worker_config)) <= local.max_user_data_base64
      error_message = "OpenStack takes 48 KiB of user data. Move large patches to the config_patch of talos_apply_config."
    }

    postcondition {
      condition     = contains(openstack_images_image_v2.talos[*].id, self.image_id)
      error_message = "This would delete the image that the server was made from. Raise talos_version again, or add -replace for the server."
    }
  }
}
