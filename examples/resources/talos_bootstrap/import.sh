# From a control plane of a bootstrapped cluster, with the provider's credentials. The ID is NODE or NODE@ENDPOINT.
TALOSCONFIG=talosconfig tofu import talos_bootstrap.this 192.0.2.11
