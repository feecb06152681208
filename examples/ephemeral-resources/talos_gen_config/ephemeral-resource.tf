variable "secrets" {
  description = "The text that `talosctl gen secrets` writes."
  type        = string
  sensitive   = true
  ephemeral   = true
}

ephemeral "talos_gen_config" "this" {
  cluster_name       = "demo"
  cluster_endpoint   = "https://192.0.2.11:6443"
  kubernetes_version = "1.36.3"
  install_image      = "ghcr.io/siderolabs/installer:v1.13.9"
  with_secrets       = var.secrets
}

resource "talos_apply_config" "this" {
  node            = "192.0.2.11"
  insecure        = true
  config_wo       = ephemeral.talos_gen_config.this.control_plane_config
  talos_config_wo = ephemeral.talos_gen_config.this.talos_config
}
