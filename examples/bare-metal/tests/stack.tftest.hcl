# make test-examples runs this against simulated machines. Nothing else sets var.simulated,
# so that a stray tofu test cannot install real ones.

variables {
  nodes             = var.simulated.nodes
  vip               = var.simulated.vip
  image_factory_url = var.simulated.factory
}

run "install" {
  assert {
    condition = alltrue([for name, node in var.nodes :
      strcontains(talos_gen_config.this.node_configs[node.address], "Layer2VIPConfig") == (node.role == "controlplane")
    ])
    error_message = "The control planes, and they alone, should hold the VIP."
  }

  assert {
    condition     = talos_bootstrap.this.host == "https://${var.vip}:6443"
    error_message = "The kubeconfig does not point at the VIP."
  }
}

run "edit_a_patch" {
  variables {
    config_patch = ["machine: {env: {EDITED: needs-a-reboot}}"]
    before       = run.install.talosconfig
  }

  assert {
    condition     = output.talosconfig == var.before
    error_message = "The edit changed the credentials."
  }
}

run "upgrade_with_a_new_extension" {
  variables {
    config_patch  = ["machine: {env: {EDITED: needs-a-reboot}}"]
    talos_version = "v1.14.4"
    extensions    = ["siderolabs/iscsi-tools"]
  }

  assert {
    condition     = alltrue([for config in talos_gen_config.this.node_configs : strcontains(config, talos_image.this.schematic_id)])
    error_message = "A config lacks the extension."
  }
}
