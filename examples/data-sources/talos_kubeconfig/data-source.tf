# With the provider's credentials.
data "talos_kubeconfig" "this" {
  node = "192.0.2.11"
}

provider "kubernetes" {
  host                   = data.talos_kubeconfig.this.host
  cluster_ca_certificate = data.talos_kubeconfig.this.cluster_ca_certificate
  client_certificate     = data.talos_kubeconfig.this.client_certificate
  client_key             = data.talos_kubeconfig.this.client_key
}
