resource "openstack_lb_loadbalancer_v2" "kubernetes" {
  name          = "${var.cluster_name}-kubernetes"
  vip_subnet_id = openstack_networking_router_interface_v2.this.subnet_id
}

resource "openstack_networking_floatingip_v2" "kubernetes" {
  pool    = var.external_network
  port_id = openstack_lb_loadbalancer_v2.kubernetes.vip_port_id
}

resource "openstack_lb_listener_v2" "kubernetes" {
  name            = "${var.cluster_name}-kubernetes"
  loadbalancer_id = openstack_lb_loadbalancer_v2.kubernetes.id
  protocol        = "TCP"
  protocol_port   = 6443

  # Ten minutes, so that a quiet watch or kubectl exec is not cut off.
  timeout_client_data = 600000
  timeout_member_data = 600000
}

resource "openstack_lb_pool_v2" "kubernetes" {
  name        = "${var.cluster_name}-kubernetes"
  listener_id = openstack_lb_listener_v2.kubernetes.id
  protocol    = "TCP"
  lb_method   = "ROUND_ROBIN"
}

resource "openstack_lb_monitor_v2" "kubernetes" {
  pool_id     = openstack_lb_pool_v2.kubernetes.id
  type        = "TCP"
  delay       = 5
  timeout     = 4
  max_retries = 2
}

resource "openstack_lb_members_v2" "kubernetes" {
  pool_id = openstack_lb_pool_v2.kubernetes.id

  dynamic "member" {
    for_each = local.control_plane_ips

    content {
      address       = member.value
      protocol_port = 6443
      subnet_id     = openstack_networking_subnet_v2.this.id
    }
  }
}
