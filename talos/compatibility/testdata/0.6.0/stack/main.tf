terraform {
  required_providers {
    talos = { source = "terraform.local/local/talos" }
  }
}

variable "nodes" {
  type = map(string)
}

variable "factory" {
  type = string
}

variable "phase" {
  type    = string
  default = null
}

variable "new_cas" {
  type      = string
  sensitive = true
}

variable "stage" {
  default = "before"
}

# A data source has no state to fall back on, so those that dial need their node.
variable "read_nodes" {
  default = true
}

locals {
  endpoint      = "https://127.0.0.1:1"
  image         = "ghcr.io/siderolabs/installer:v1.13.9"
  label         = yamlencode({ machine = { nodeLabels = { stage = var.stage } } })
  worker_patch  = [jsonencode([{ op = "add", path = "/machine/network/hostname", value = "patched" }])]
  control_plane = [var.nodes.control_plane, var.nodes.block_control_plane]
}

provider "talos" {
  max_unavailable   = 3
  dead_nodes        = var.stage == "before" ? [var.nodes.dead] : []
  image_factory_url = "http://${var.factory}"
}

resource "talos_image" "this" {
  version           = "v1.13.9"
  extensions        = ["siderolabs/iscsi-tools"]
  extra_kernel_args = ["console=ttyS0"]
}

# The last version whose keys are all quick to derive: later ones have an RSA key.
resource "talos_gen_secrets" "this" {
  talos_version = "v1.6"
}

resource "talos_gen_config" "plain" {
  cluster_name     = "demo"
  cluster_endpoint = local.endpoint
  config_patch     = [local.label]

  dynamic "rotate_ca" {
    for_each = var.phase[*]

    content {
      phase        = rotate_ca.value
      with_secrets = var.new_cas
    }
  }
}

resource "talos_gen_config" "nodes" {
  cluster_name               = "demo"
  cluster_endpoint           = local.endpoint
  with_secrets               = talos_gen_config.plain.secrets
  talos_version              = "v1.13"
  additional_sans            = ["k8s.example.com"]
  registry_mirrors           = { "registry.example.com" = "https://mirror.example.com" }
  config_patch               = ["@patch.yaml", local.label]
  config_patch_control_plane = [yamlencode({ cluster = { allowSchedulingOnControlPlanes = true } })]
  config_patch_worker        = [yamlencode({ machine = { sysctls = { "vm.max_map_count" = "262144" } } })]

  node {
    address  = var.nodes.block_control_plane
    role     = "controlplane"
    insecure = true
  }

  node {
    address             = var.nodes.block_worker
    maintenance_address = var.nodes.block_worker_maintenance
    drain               = true
    role                = "worker"
    insecure            = true
    reset_on_destroy    = true
    config_patch        = [yamlencode({ machine = { nodeLabels = { rack = "a" } } })]
  }

  timeouts {
    update = "2m"
  }

  depends_on = [talos_apply_config.control_plane]
}

resource "talos_apply_config" "control_plane" {
  node             = var.nodes.control_plane
  insecure         = true
  reset_on_destroy = true
  config           = talos_gen_config.plain.control_plane_config
  talos_config     = talos_gen_config.plain.talos_config
}

resource "talos_apply_config" "patched_worker" {
  node                = var.nodes.patched_worker
  maintenance_address = var.nodes.patched_worker_maintenance
  insecure            = true
  reset_on_destroy    = true
  wipe                = "system-disk"
  config              = talos_gen_config.plain.worker_config
  config_patch        = local.worker_patch
  machine_ca          = talos_gen_config.plain.machine_ca
  machine_crt         = talos_gen_config.plain.machine_crt
  machine_key         = talos_gen_config.plain.machine_key

  depends_on = [talos_bootstrap.this]
}

# Made again at every plan, so it must keep giving what the stored digest stands for.
ephemeral "talos_gen_config" "this" {
  cluster_name       = "demo"
  cluster_endpoint   = local.endpoint
  kubernetes_version = "1.36.3"
  install_image      = local.image
  with_secrets       = talos_gen_config.plain.secrets
  config_patch       = [local.label]
}

resource "talos_apply_config" "write_only_worker" {
  node         = var.nodes.write_only_worker
  insecure     = true
  config_wo    = ephemeral.talos_gen_config.this.worker_config
  talos_config = talos_gen_config.plain.talos_config

  depends_on = [talos_bootstrap.this]
}

resource "talos_bootstrap" "this" {
  node                = talos_apply_config.control_plane.node
  control_plane_nodes = local.control_plane
  talos_config        = talos_gen_config.nodes.talos_config
}

resource "talos_config_new" "reader" {
  with_secrets = talos_gen_config.plain.secrets
  roles        = ["os:reader"]
  endpoints    = local.control_plane
}

resource "talos_health" "this" {
  node                = talos_bootstrap.this.node
  control_plane_nodes = local.control_plane
  wait_for            = "etcd"
  triggers            = { round = "1" }
  talos_config        = talos_gen_config.plain.talos_config
}

resource "talos_etcd_snapshot" "this" {
  node         = talos_health.this.node
  path         = "etcd.snapshot"
  talos_config = talos_gen_config.plain.talos_config
}

resource "talos_reboot" "this" {
  node         = talos_apply_config.patched_worker.node
  triggers     = { round = "1" }
  talos_config = talos_gen_config.plain.talos_config
}

resource "talos_upgrade" "this" {
  endpoint     = talos_health.this.node
  node         = talos_reboot.this.node
  image        = talos_image.this.installer
  drain        = false
  talos_config = talos_gen_config.plain.talos_config
}

data "talos_machineconfig_patch" "worker" {
  config       = talos_gen_config.plain.worker_config
  config_patch = local.worker_patch
}

data "talos_image_factory" "this" {
  version = "v1.13.9"
}

data "talos_get" "this" {
  count = var.read_nodes ? 1 : 0

  node         = talos_upgrade.this.node
  type         = "hostname"
  talos_config = talos_config_new.reader.talos_config

  lifecycle {
    postcondition {
      condition     = jsondecode(self.json)[0].spec.hostname == "patched"
      error_message = "The JSON has another shape."
    }
  }
}

data "talos_kubeconfig" "this" {
  count = var.read_nodes ? 1 : 0

  node         = talos_bootstrap.this.node
  talos_config = talos_gen_config.plain.talos_config
}

output "applied" {
  value = talos_gen_config.nodes.applied
}

output "host" {
  value = talos_bootstrap.this.host
}

output "talosconfig" {
  value     = talos_config_new.reader.talos_config
  sensitive = true
}
