variable "talos_config" {
  type      = string
  sensitive = true
  ephemeral = true
}

resource "talos_bootstrap" "this" {
  node            = "192.0.2.11"
  wait_for        = "api"
  talos_config_wo = var.talos_config
}

# Give its host, client_certificate, client_key and cluster_ca_certificate
# to the kubernetes or helm provider.
ephemeral "talos_kubeconfig" "this" {
  node         = "192.0.2.11"
  talos_config = var.talos_config
  after        = talos_bootstrap.this.id
}
