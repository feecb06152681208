resource "talos_gen_secrets" "this" {}

resource "talos_config_new" "monitoring" {
  with_secrets = talos_gen_secrets.this.secrets
  roles        = ["os:reader"]
  crt_ttl      = "720h"
  renew_before = "168h"
  endpoints    = ["192.0.2.11", "192.0.2.12", "192.0.2.13"]
}

output "monitoring_talosconfig" {
  value     = talos_config_new.monitoring.talos_config
  sensitive = true
}
