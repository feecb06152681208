data "openstack_networking_network_v2" "external" {
  name     = var.external_network
  external = true
}

resource "openstack_networking_network_v2" "this" {
  name           = var.cluster_name
  admin_state_up = true
}

resource "openstack_networking_subnet_v2" "this" {
  name            = var.cluster_name
  network_id      = openstack_networking_network_v2.this.id
  cidr            = var.network_cidr
  ip_version      = 4
  dns_nameservers = var.dns_nameservers
}

resource "openstack_networking_router_v2" "this" {
  name                = var.cluster_name
  admin_state_up      = true
  external_network_id = data.openstack_networking_network_v2.external.id
}

resource "openstack_networking_router_interface_v2" "this" {
  router_id = openstack_networking_router_v2.this.id
  subnet_id = openstack_networking_subnet_v2.this.id
}

# A new group allows all outbound traffic.
resource "openstack_networking_secgroup_v2" "nodes" {
  name = "${var.cluster_name}-nodes"
}

resource "openstack_networking_secgroup_rule_v2" "between_nodes" {
  security_group_id = openstack_networking_secgroup_v2.nodes.id
  direction         = "ingress"
  ethertype         = "IPv4"
  remote_group_id   = openstack_networking_secgroup_v2.nodes.id
}

resource "openstack_networking_secgroup_rule_v2" "talos_api" {
  for_each = var.admin_cidrs

  security_group_id = openstack_networking_secgroup_v2.nodes.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = 50000
  port_range_max    = 50000
  remote_ip_prefix  = each.key
}

# The load balancer connects from its own addresses in the subnet.
resource "openstack_networking_secgroup_rule_v2" "kubernetes_api" {
  security_group_id = openstack_networking_secgroup_v2.nodes.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = 6443
  port_range_max    = 6443
  remote_ip_prefix  = var.network_cidr
}

# Ports outlive their servers, so a replaced server keeps its addresses.
resource "openstack_networking_port_v2" "control_plane" {
  count = 3

  name               = "${var.cluster_name}-control-plane-${count.index + 1}"
  network_id         = openstack_networking_network_v2.this.id
  admin_state_up     = true
  security_group_ids = [openstack_networking_secgroup_v2.nodes.id]

  fixed_ip {
    subnet_id = openstack_networking_router_interface_v2.this.subnet_id
  }
}

resource "openstack_networking_port_v2" "worker" {
  count = var.worker_count

  name               = "${var.cluster_name}-worker-${count.index + 1}"
  network_id         = openstack_networking_network_v2.this.id
  admin_state_up     = true
  security_group_ids = [openstack_networking_secgroup_v2.nodes.id]

  fixed_ip {
    subnet_id = openstack_networking_router_interface_v2.this.subnet_id
  }
}

# Workers need none: the Talos API reaches them through a control plane.
resource "openstack_networking_floatingip_v2" "control_plane" {
  count = length(openstack_networking_port_v2.control_plane)

  pool    = var.external_network
  port_id = openstack_networking_port_v2.control_plane[count.index].id
}

locals {
  control_plane_ips = [for port in openstack_networking_port_v2.control_plane : port.all_fixed_ips[0]]
  worker_ips        = [for port in openstack_networking_port_v2.worker : port.all_fixed_ips[0]]
}
