locals {
  talos_minor = tonumber(split(".", var.talos_version)[1])
  boot_image  = digitalocean_custom_image.talos[length(digitalocean_custom_image.talos) - 1].id
}

resource "terraform_data" "first_talos_minor" {
  input = local.talos_minor

  lifecycle {
    ignore_changes = [input]
  }
}

# One image for each minor version since the first: a Droplet is upgraded in place, and may need the image that it was made from.
resource "digitalocean_custom_image" "talos" {
  count = max(local.talos_minor - terraform_data.first_talos_minor.input, 0) + 1

  name    = "${var.cluster_name}-${var.talos_version}"
  url     = coalesce(var.image_url, talos_image.this.disk_image)
  regions = [var.region]

  lifecycle {
    ignore_changes = [name, url]
  }
}

locals {
  # Base64 counts bytes where length() counts characters: this is just under DigitalOcean's 64 KiB.
  max_user_data_base64 = 87380
}

resource "digitalocean_droplet" "control_plane" {
  count = 3

  name          = "${var.cluster_name}-control-plane-${count.index + 1}"
  region        = var.region
  size          = var.droplet_size
  image         = local.boot_image
  vpc_uuid      = digitalocean_vpc.this.id
  ssh_keys      = [var.ssh_key]
  droplet_agent = false
  tags          = [digitalocean_tag.node.name, digitalocean_tag.control_plane.name]
  user_data     = talos_gen_config.this.control_plane_config

  depends_on = [digitalocean_firewall.this]

  lifecycle {
    # A change to any of these would replace or restart all three at once, and etcd with them.
    ignore_changes = [user_data, image, size, ssh_keys]

    precondition {
      condition     = length(base64encode(talos_gen_config.this.control_plane_config)) <= local.max_user_data_base64
      error_message = "DigitalOcean takes 64 KiB of user data. Move large patches to the config_patch of talos_apply_config."
    }

    postcondition {
      condition     = contains(digitalocean_custom_image.talos[*].id, self.image)
      error_message = "This would delete the image that the Droplet was made from. Raise talos_version again, or add -replace for the Droplet."
    }
  }
}

resource "digitalocean_droplet" "worker" {
  count = var.worker_count

  name          = "${var.cluster_name}-worker-${count.index + 1}"
  region        = var.region
  size          = var.droplet_size
  image         = local.boot_image
  vpc_uuid      = digitalocean_vpc.this.id
  ssh_keys      = [var.ssh_key]
  droplet_agent = false
  tags          = [digitalocean_tag.node.name]
  user_data     = talos_gen_config.this.worker_config

  depends_on = [digitalocean_firewall.this]

  lifecycle {
    ignore_changes = [user_data, image, size, ssh_keys]

    precondition {
      condition     = length(base64encode(talos_gen_config.this.worker_config)) <= local.max_user_data_base64
      error_message = "DigitalOcean takes 64 KiB of user data. Move large patches to the config_patch of talos_apply_config."
    }

    postcondition {
      condition     = contains(digitalocean_custom_image.talos[*].id, self.image)
      error_message = "This would delete the image that the Droplet was made from. Raise talos_version again, or add -replace for the Droplet."
    }
  }
}
