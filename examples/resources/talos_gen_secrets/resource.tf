resource "talos_gen_secrets" "this" {
  lifecycle {
    prevent_destroy = true
  }
}

resource "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = "https://k8s.example.com:6443"
  with_secrets     = talos_gen_secrets.this.secrets
}
