# make test-examples runs this against examples/mockcloud, whose machines are simulated nodes.
# Nothing else sets var.simulated, so that a stray tofu test cannot create real ones.

variables {
  cluster_name      = "test"
  image_factory_url = var.simulated.factory
  admin_cidrs       = ["203.0.113.7/32", "198.51.100.0/24"]
  ssh_key           = "1"
}

run "the_talos_api_is_never_open_by_default" {
  command = plan

  variables {
    admin_cidrs = []
  }

  expect_failures = [var.admin_cidrs]
}

run "create" {
  assert {
    condition     = toset(flatten([for rule in digitalocean_firewall.this.inbound_rule : rule.source_addresses if rule.source_addresses != null])) == toset(var.admin_cidrs)
    error_message = "The firewall admits addresses that were not named."
  }

  assert {
    condition     = alltrue([for droplet in concat(digitalocean_droplet.control_plane, digitalocean_droplet.worker) : contains(droplet.tags, one(digitalocean_firewall.this.tags))])
    error_message = "A Droplet is outside the firewall."
  }

  assert {
    condition     = yamldecode(talos_gen_config.this.worker_config).machine.install.image == "${trimprefix(var.image_factory_url, "http://")}/digital-ocean-installer/${talos_image.this.schematic_id}:${var.talos_version}"
    error_message = "The installer is for another platform."
  }

  assert {
    condition     = try(contains(yamldecode(talos_gen_config.this.control_plane_config).cluster.network.cni.flannel.extraArgs, "--iface=eth1"), false)
    error_message = "Pod traffic leaves the VPC."
  }

  assert {
    condition     = local_sensitive_file.talosconfig.file_permission == "0600" && local_sensitive_file.kubeconfig.file_permission == "0600"
    error_message = "Others can read a credentials file."
  }

  assert {
    condition     = yamldecode(file(local_sensitive_file.kubeconfig.filename)).clusters[0].cluster.server == output.kubernetes_endpoint
    error_message = "The kubeconfig does not point at the load balancer."
  }

  assert {
    condition     = kubernetes_namespace_v1.apps.metadata[0].uid != ""
    error_message = "The Kubernetes provider did not reach the cluster."
  }
}

run "edit_a_patch_and_upgrade" {
  variables {
    config_patch  = ["machine: {env: {EDITED: needs-a-reboot}}"]
    before        = run.create.machine_ids
    talos_version = "v1.14.4"
  }

  assert {
    condition     = output.machine_ids == var.before
    error_message = "The edit replaced a machine."
  }
}

run "add_an_extension" {
  variables {
    config_patch  = ["machine: {env: {EDITED: needs-a-reboot}}"]
    talos_version = "v1.14.4"
    extensions    = ["siderolabs/iscsi-tools"]
  }
}

run "replace_the_first_control_plane" {
  variables {
    config_patch  = ["machine: {env: {EDITED: needs-a-reboot}}"]
    before        = run.add_an_extension.machine_ids
    talos_version = "v1.14.4"
    extensions    = ["siderolabs/iscsi-tools"]
  }

  plan_options {
    replace = [digitalocean_droplet.control_plane[0]]
  }

  assert {
    condition     = setsubtract(var.before, output.machine_ids) == toset([var.before[0]])
    error_message = "Exactly the first control plane should be new."
  }
}

run "refuse_to_go_back_from_an_image_in_use" {
  command = plan

  expect_failures = [digitalocean_droplet.control_plane]
}

run "go_back_by_replacing_its_machine" {
  command = plan

  plan_options {
    replace = [digitalocean_droplet.control_plane[0]]
  }
}

run "refuse_too_much_user_data" {
  command = plan

  variables {
    config_patch  = [yamlencode({ machine = { env = { for i in range(600) : "V${i}" => format("%0100d", i) } } })]
    talos_version = "v1.14.4"
    extensions    = ["siderolabs/iscsi-tools"]
  }

  expect_failures = [digitalocean_droplet.control_plane, digitalocean_droplet.worker]
}
