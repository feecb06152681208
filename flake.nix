{
  description = "Development shell for terraform-provider-talos";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixpkgs-unstable";

  outputs = { nixpkgs, ... }: {
    # nixpkgs has dropped x86_64-darwin.
    devShells = nixpkgs.lib.genAttrs [ "aarch64-darwin" "aarch64-linux" "x86_64-linux" ] (system:
      let
        pkgs = import nixpkgs {
          inherit system;
          # The tests run under both CLIs, and Terraform's licence is not free.
          config.allowUnfreePredicate = package: nixpkgs.lib.getName package == "terraform";
        };
      in
      {
        default = pkgs.mkShell {
          packages = [
            pkgs.git
            pkgs.gnumake
            pkgs.go_1_26
            pkgs.golangci-lint
            pkgs.kubectl
            pkgs.opentofu
            pkgs.talosctl
            pkgs.terraform
            pkgs.terraform-plugin-docs
          ];

          # go.mod may ask for a later patch release than nixpkgs has.
          GOTOOLCHAIN = "auto";
        };
      });
  };
}
