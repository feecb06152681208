# make test-examples runs this against examples/mockcloud, whose machines are simulated nodes.
# Nothing else sets var.simulated, so that a stray tofu test cannot create real ones.

variables {
  cluster_name      = "test"
  image_factory_url = var.simulated.factory
  admin_cidrs       = ["203.0.113.7/32", "198.51.100.0/24"]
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
    condition     = toset([for rule in openstack_networking_secgroup_rule_v2.talos_api : rule.remote_ip_prefix]) == toset(var.admin_cidrs)
    error_message = "The Talos API is open to addresses that were not named."
  }

  assert {
    condition     = toset(yamldecode(talos_gen_config.this.control_plane_config).machine.certSANs) == toset(openstack_networking_floatingip_v2.control_plane[*].address)
    error_message = "The floating IPs are not in the certificates of the nodes."
  }

  assert {
    condition     = yamldecode(talos_gen_config.this.worker_config).machine.install.image == "${trimprefix(var.image_factory_url, "http://")}/openstack-installer/${talos_image.this.schematic_id}:${var.talos_version}"
    error_message = "The installer is for another platform."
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
    replace = [openstack_compute_instance_v2.control_plane[0]]
  }

  assert {
    condition     = setsubtract(var.before, output.machine_ids) == toset([var.before[0]])
    error_message = "Exactly the first control plane should be new."
  }
}

run "refuse_to_go_back_from_an_image_in_use" {
  command = plan

  expect_failures = [openstack_compute_instance_v2.control_plane]
}

run "go_back_by_replacing_its_machine" {
  command = plan

  plan_options {
    replace = [openstack_compute_instance_v2.control_plane[0]]
  }
}

run "refuse_too_much_user_data" {
  command = plan

  variables {
    config_patch  = [yamlencode({ machine = { env = { for i in range(450) : "V${i}" => format("%0100d", i) } } })]
    talos_version = "v1.14.4"
    extensions    = ["siderolabs/iscsi-tools"]
  }

  expect_failures = [openstack_compute_instance_v2.control_plane, openstack_compute_instance_v2.worker]
}
