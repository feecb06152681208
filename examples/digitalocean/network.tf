resource "digitalocean_vpc" "this" {
  name     = var.cluster_name
  region   = var.region
  ip_range = var.network_cidr
}

# The firewall and the load balancer select Droplets by tag, so they exist before any Droplet does.
resource "digitalocean_tag" "node" {
  name = "${var.cluster_name}-node"
}

resource "digitalocean_tag" "control_plane" {
  name = "${var.cluster_name}-control-plane"
}

resource "digitalocean_loadbalancer" "kubernetes" {
  name        = "${var.cluster_name}-kubernetes"
  region      = var.region
  type        = "REGIONAL"
  vpc_uuid    = digitalocean_vpc.this.id
  droplet_tag = digitalocean_tag.control_plane.name

  forwarding_rule {
    entry_protocol  = "tcp"
    entry_port      = 6443
    target_protocol = "tcp"
    target_port     = 6443
  }

  healthcheck {
    protocol          = "tcp"
    port              = 6443
    healthy_threshold = 2
  }
}

resource "digitalocean_firewall" "this" {
  name = "${var.cluster_name}-nodes"
  tags = [digitalocean_tag.node.name]

  # The Talos API
  inbound_rule {
    protocol         = "tcp"
    port_range       = "50000"
    source_addresses = var.admin_cidrs
  }

  # The Kubernetes API
  inbound_rule {
    protocol                  = "tcp"
    port_range                = "6443"
    source_load_balancer_uids = [digitalocean_loadbalancer.kubernetes.id]
  }

  dynamic "inbound_rule" {
    for_each = local.all_traffic

    content {
      protocol    = inbound_rule.key
      port_range  = inbound_rule.value
      source_tags = [digitalocean_tag.node.name]
    }
  }

  dynamic "outbound_rule" {
    for_each = local.all_traffic

    content {
      protocol              = outbound_rule.key
      port_range            = outbound_rule.value
      destination_addresses = ["0.0.0.0/0", "::/0"]
    }
  }
}

locals {
  all_traffic = { tcp = "1-65535", udp = "1-65535", icmp = null }
}
