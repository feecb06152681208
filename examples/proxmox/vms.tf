resource "proxmox_download_file" "iso" {
  for_each = toset([for node in var.nodes : node.host])

  node_name    = each.key
  datastore_id = var.iso_datastore
  content_type = "iso"
  file_name    = "talos-${var.cluster_name}-${each.key}.iso"
  url          = talos_image.this.iso

  # Nodes upgrade in place, and a VM does not start without the ISO in its drive.
  lifecycle {
    ignore_changes = [url]
  }
}

resource "proxmox_virtual_environment_vm" "node" {
  for_each = var.nodes

  name      = each.key
  node_name = each.value.host

  # The empty disk is passed over until Talos has installed itself.
  boot_order    = ["scsi0", "ide3"]
  scsi_hardware = "virtio-scsi-pci"

  # Otherwise one edit would reboot every VM at once.
  reboot_after_update = false
  stop_on_destroy     = true

  agent {
    enabled = true

    wait_for_ip {
      disabled = true
    }
  }

  cpu {
    cores = each.value.cores
    type  = "x86-64-v2-AES"
  }

  memory {
    dedicated = each.value.memory_mb
  }

  disk {
    datastore_id = var.disk_datastore
    interface    = "scsi0"
    size         = each.value.disk_gb
    discard      = "on"
  }

  cdrom {
    file_id   = proxmox_download_file.iso[each.value.host].id
    interface = "ide3"
  }

  network_device {
    bridge = var.network.bridge
  }

  operating_system {
    type = "l26"
  }

  # Talos's nocloud platform takes its address from here, also in maintenance mode. No secret goes to Proxmox.
  initialization {
    datastore_id = var.disk_datastore

    dns {
      servers = var.network.nameservers
    }

    ip_config {
      ipv4 {
        address = "${each.value.address}/${var.network.prefix_length}"
        gateway = var.network.gateway
      }
    }
  }
}
