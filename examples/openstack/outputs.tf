resource "talos_config_new" "admin" {
  with_secrets = talos_gen_config.this.secrets
  roles        = ["os:admin"]
  endpoints    = openstack_networking_floatingip_v2.control_plane[*].address
  nodes        = local.control_plane_ips
}

resource "local_sensitive_file" "talosconfig" {
  filename        = "${path.module}/talosconfig"
  content         = talos_config_new.admin.talos_config
  file_permission = "0600"
}

resource "local_sensitive_file" "kubeconfig" {
  filename        = "${path.module}/kubeconfig"
  content         = talos_bootstrap.this.raw
  file_permission = "0600"
}

output "kubernetes_endpoint" {
  description = "Address of the Kubernetes API."
  value       = talos_gen_config.this.cluster_endpoint
}

output "machine_ids" {
  description = "The cloud's ID of each machine, control planes first."
  value       = concat(openstack_compute_instance_v2.control_plane[*].id, openstack_compute_instance_v2.worker[*].id)
}
