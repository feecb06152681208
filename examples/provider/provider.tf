terraform {
  required_providers {
    talos = { source = "terraform.local/local/talos", version = "~> 0.7" }
  }
}

# Every argument is optional. These credentials serve imports, and resources that have none.
provider "talos" {
  talos_config_path = pathexpand("~/.talos/config")
  context           = "demo"
}
