name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
  workflow_call: # from release.yml

permissions:
  contents: read

jobs:
  long:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Everything under the race detector, targets: test-all}
          - {name: Real etcd and Kubernetes, targets: test-e2e}
          - {name: A cluster's life, targets: test-talos-sim}
          - {name: Examples, targets: test-examples}
          - {name: Random edits, targets: soak}
          - {name: Random edits without each rule, targets: soak-check}
    runs-on: ubuntu-latest
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - run: bash .ci/run ${{ matrix.targets }}
