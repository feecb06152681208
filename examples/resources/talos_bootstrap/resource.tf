resource "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = "https://k8s.example.com:6443"
}

resource "talos_bootstrap" "this" {
  node                = "192.0.2.11"
  control_plane_nodes = ["192.0.2.11", "192.0.2.12", "192.0.2.13"]
  talos_config        = talos_gen_config.this.talos_config
  wait_for            = "api"
}

provider "kubernetes" {
  host                   = talos_bootstrap.this.host
  cluster_ca_certificate = talos_bootstrap.this.cluster_ca_certificate
  client_certificate     = talos_bootstrap.this.client_certificate
  client_key             = talos_bootstrap.this.client_key
}
