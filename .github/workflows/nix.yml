name: Nix shell

on:
  push:
    branches: [main]
    paths: [flake.nix, flake.lock, go.mod, Makefile, "scripts/tools/**", .github/workflows/nix.yml]
  pull_request:
    paths: [flake.nix, flake.lock, go.mod, Makefile, "scripts/tools/**", .github/workflows/nix.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  shell:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, targets: lint docs-check test}
          - {os: macos-latest, targets: lint docs-check demo}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@630ae543ea3a38a9a4166f03376c02c50f408342 # v31.11.0
      - run: nix develop --no-update-lock-file --command make ${{ matrix.targets }}
      - name: The shell lacked no tool
        run: test ! -e .tools
