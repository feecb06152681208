name: Test

on:
  push:
    branches: [main]
  workflow_call: # from pull-request.yml and release.yml

permissions:
  contents: read

jobs:
  # Together these are .ci/run.
  checks:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Lint and docs, targets: tidy-check fmt-check links-check workflows-check release-config-check nix-check lint docs-check}
          - {name: Tests and demo, targets: demo test}
          - {name: Terraform, targets: test-terraform}
          - {name: The race detector, targets: test-race}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - run: bash .ci/run ${{ matrix.targets }}

  macos:
    name: Demo and install on macOS
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: go.mod
      - run: make demo install
