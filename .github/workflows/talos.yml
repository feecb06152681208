name: Real Talos

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  lifecycle:
    name: A cluster's life on Talos ${{ matrix.talos }}
    runs-on: ubuntu-latest
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        include:
          - { talos: v1.12.11, upgrade_to: v1.13.9 }
          - { talos: v1.13.9, upgrade_to: v1.14.4 }
          - { talos: v1.14.4, upgrade_to: "" }
    env:
      TALOS_RELEASE: ${{ matrix.talos }}
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: go.mod

      - name: Install QEMU and talosctl
        working-directory: ${{ runner.temp }}
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y --no-install-recommends qemu-system-x86 qemu-utils ovmf ipxe-qemu
          for file in talosctl-linux-amd64 sha256sum.txt; do
            curl -fsSLO "https://github.com/siderolabs/talos/releases/download/$TALOS_RELEASE/$file"
          done
          sha256sum --check --ignore-missing sha256sum.txt
          sudo install talosctl-linux-amd64 /usr/local/bin/talosctl

      # The machines get the network's addresses from .2 on, control planes first.
      - name: Start four machines in maintenance mode
        working-directory: ${{ runner.temp }}
        run: >-
          sudo talosctl cluster create qemu --name lifecycle --state "$RUNNER_TEMP/clusters"
          --talos-version "$TALOS_RELEASE" --presets iso,maintenance
          --cidr 10.5.0.0/24 --controlplanes 3 --workers 1 --disks virtio:12GiB

      - run: make test-talos NODES="10.5.0.2 10.5.0.3 10.5.0.4 10.5.0.5"
        env:
          UPGRADE_TO: ${{ matrix.upgrade_to }}

      - name: Show the machines' consoles
        if: failure()
        run: sudo find "$RUNNER_TEMP/clusters" -name '*.log' -exec tail -v -n 300 {} +
