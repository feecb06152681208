terraform {
  required_version = ">= 1.11"

  required_providers {
    talos   = { source = "terraform.local/local/talos", version = "~> 0.7" }
    proxmox = { source = "bpg/proxmox", version = "~> 0.111.1" }
    helm    = { source = "hashicorp/helm", version = "~> 3.1" }
  }
}

# It reads PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN.
provider "proxmox" {}

provider "helm" {
  kubernetes = {
    host                   = talos_bootstrap.this.host
    cluster_ca_certificate = talos_bootstrap.this.cluster_ca_certificate
    client_certificate     = talos_bootstrap.this.client_certificate
    client_key             = talos_bootstrap.this.client_key
  }
}
