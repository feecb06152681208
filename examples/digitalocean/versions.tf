terraform {
  required_version = ">= 1.11"

  required_providers {
    digitalocean = { source = "digitalocean/digitalocean", version = "~> 2.99" }
    kubernetes   = { source = "hashicorp/kubernetes", version = "~> 3.1" }
    local        = { source = "hashicorp/local", version = "~> 2.5" }
    talos        = { source = "terraform.local/local/talos", version = "~> 0.7" }
  }
}
