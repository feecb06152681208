variable "secrets" {
  type      = string
  sensitive = true
  ephemeral = true
}

ephemeral "talos_config_new" "backup" {
  with_secrets = var.secrets
  roles        = ["os:etcd:backup"]
  crt_ttl      = "1h"
}

resource "talos_etcd_snapshot" "this" {
  node            = "192.0.2.11"
  path            = "etcd.snapshot"
  talos_config_wo = ephemeral.talos_config_new.backup.talos_config
}
