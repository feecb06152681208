# From a running control plane, with the provider's credentials. The ID is NODE or NODE@ENDPOINT.
TALOSCONFIG=talosconfig tofu import talos_gen_config.this 192.0.2.11
