variable "address" {
  type    = string
  default = "192.0.2.11"
}

variable "cluster_endpoint" {
  type    = string
  default = "https://192.0.2.11:6443"
}

resource "talos_gen_secrets" "this" {}

# Once the node has left maintenance mode, every plan reads it with these credentials.
resource "talos_config_new" "reader" {
  with_secrets = talos_gen_secrets.this.secrets
  roles        = ["os:reader"]
}

data "talos_get" "hardware" {
  for_each = toset(["disks", "links"])

  node         = var.address
  type         = each.value
  insecure     = true
  talos_config = talos_config_new.reader.talos_config
}

locals {
  disks = [
    for disk in jsondecode(data.talos_get.hardware["disks"].json) : disk.spec
    if !disk.spec.readonly && !disk.spec.cdrom && contains(["nvme", "sata", "virtio"], try(disk.spec.transport, ""))
  ]
  smallest_disk = [for disk in local.disks : disk.dev_path if disk.size == min(local.disks[*].size...)][0]

  # A physical link has no kind.
  interface = [
    for link in jsondecode(data.talos_get.hardware["links"].json) : link.metadata.id
    if link.spec.type == "ether" && link.spec.kind == "" && link.spec.linkState
  ][0]
}

resource "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = var.cluster_endpoint
  with_secrets     = talos_gen_secrets.this.secrets
  install_disk     = local.smallest_disk

  node {
    address      = var.address
    role         = "controlplane"
    insecure     = true
    config_patch = [yamlencode({ machine = { network = { interfaces = [{ interface = local.interface, dhcp = true }] } } })]
  }
}
