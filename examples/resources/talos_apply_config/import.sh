# With the provider's credentials. The ID is NODE or NODE@ENDPOINT.
TALOSCONFIG=talosconfig tofu import 'talos_apply_config.control_plane["cp1"]' 192.0.2.11
