name: Update flake.lock

on:
  schedule:
    - cron: "17 5 1 * *"
  workflow_dispatch:

permissions: {}

jobs:
  update:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: write # to start the Nix workflow
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@630ae543ea3a38a9a4166f03376c02c50f408342 # v31.11.0
      - id: update
        uses: DeterminateSystems/update-flake-lock@834c491b2ece4de0bbd00d85214bb5e83b4da5c6 # v28
        with:
          branch: update-flake-lock
          commit-msg: "build: update flake.lock"
          pr-title: "build: update flake.lock"
      # A pull request that a workflow opens starts no workflow by itself.
      - if: steps.update.outputs.pull-request-operation == 'created' || steps.update.outputs.pull-request-operation == 'updated'
        run: gh workflow run nix.yml --ref update-flake-lock
        env:
          GH_TOKEN: ${{ github.token }}
