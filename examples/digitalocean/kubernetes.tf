# talos_bootstrap finishes only once the Kubernetes API answers, so nothing here needs a sleep.
provider "kubernetes" {
  host                   = talos_bootstrap.this.host
  cluster_ca_certificate = talos_bootstrap.this.cluster_ca_certificate
  client_certificate     = talos_bootstrap.this.client_certificate
  client_key             = talos_bootstrap.this.client_key
}

resource "kubernetes_namespace_v1" "apps" {
  metadata {
    name = "apps"
  }

  # A namespace is destroyed before the machines that have to empty it.
  depends_on = [talos_health.this]
}
