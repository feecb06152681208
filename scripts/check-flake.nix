# Evaluates every shell of the flake against a stub of nixpkgs.
let
  # Names that nixpkgs defines. Look a new one up in its source before adding it here.
  known = [
    "git"
    "gnumake"
    "go_1_26"
    "golangci-lint"
    "kubectl"
    "opentofu"
    "talosctl"
    "terraform"
    "terraform-plugin-docs"
  ];

  forEach = names: f: builtins.listToAttrs (map (name: { inherit name; value = f name; }) names);

  stub = builtins.toFile "nixpkgs.nix" ''
    { system, config }:
    builtins.fromJSON '''${builtins.toJSON (forEach known (name: { pname = name; }))}''' // {
      mkShell = shell: shell // { allowsTerraform = config.allowUnfreePredicate { pname = "terraform"; }; };
    }
  '';

  flake = import ./flake.nix;

  outputs = flake.outputs {
    self = outputs;
    nixpkgs = {
      outPath = stub;
      lib = {
        genAttrs = forEach;
        getName = package: package.pname;
      };
    };
  };

  check = system:
    let
      shell = outputs.devShells.${system}.default;
      names = builtins.sort builtins.lessThan (map (package: package.pname) shell.packages);
    in
    assert names == known;
    assert shell.allowsTerraform;
    "${system}: ${toString names}\n";
in
assert builtins.attrNames flake.inputs == [ "nixpkgs" ];
builtins.concatStringsSep "" (map check [ "aarch64-darwin" "aarch64-linux" "x86_64-linux" ])
