# Three control planes and a worker. The nodes are SIMULATED: talos-sim plays them on loopback.

terraform {
  required_providers {
    talos = { source = "terraform.local/local/talos", version = "~> 0.7" }
  }
}

variable "control_planes" {
  description = "Addresses of the simulated control planes."
  type        = list(string)
  default     = ["127.0.0.11", "127.0.0.12", "127.0.0.13"]
}

variable "workers" {
  description = "Addresses of the simulated workers."
  type        = list(string)
  default     = ["127.0.0.21"]
}

variable "time_server" {
  description = "NTP server of every node. Change it to see a patch re-applied."
  type        = string
  default     = "old.example.com"
}

resource "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = "https://127.0.0.1:6443"

  config_patch = [yamlencode({ machine = { time = { servers = [var.time_server] } } })]

  dynamic "node" {
    for_each = merge({ for address in var.control_planes : address => "controlplane" }, { for address in var.workers : address => "worker" })

    content {
      address  = node.key
      role     = node.value
      insecure = true # it waits in maintenance mode for its first config
    }
  }
}

resource "talos_bootstrap" "this" {
  node         = var.control_planes[0]
  talos_config = talos_gen_config.this.talos_config
}

output "talosconfig" {
  value     = talos_gen_config.this.talos_config
  sensitive = true
}

output "kubeconfig" {
  value     = talos_bootstrap.this.raw
  sensitive = true
}
