variable "talos_config" {
  type      = string
  sensitive = true
}

variable "control_plane_config" {
  type      = string
  sensitive = true
}

resource "talos_apply_config" "this" {
  for_each = toset(["192.0.2.11", "192.0.2.12", "192.0.2.13"])

  node         = each.value
  config       = var.control_plane_config
  mode         = "staged"
  talos_config = var.talos_config
}

# Each node reboots, one at a time, whenever a new config was staged on it.
resource "talos_reboot" "this" {
  for_each = talos_apply_config.this

  node         = each.key
  triggers     = { config = each.value.applied }
  talos_config = var.talos_config
}
