# The ID is the path of a secrets.yaml or of a control plane config.
tofu import talos_gen_secrets.this secrets.yaml
