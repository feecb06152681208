variable "workers" {
  type    = list(string)
  default = ["192.0.2.21", "192.0.2.22"]
}

# With the provider's credentials. It waits again whenever the workers change.
resource "talos_health" "this" {
  node                = "192.0.2.11"
  control_plane_nodes = ["192.0.2.11", "192.0.2.12", "192.0.2.13"]
  worker_nodes        = var.workers
  triggers            = { workers = join(",", var.workers) }

  timeouts {
    create = "20m"
  }
}
