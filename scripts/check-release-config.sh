#!/usr/bin/env bash
# Checks .goreleaser.yml in a repository of its own: goreleaser wants a remote, which a checkout
# need not have. It only reads the remote's name.
set -euo pipefail
. "$(dirname "$0")/project.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$root/.goreleaser.yml" "$work"
cd "$work"
git init --quiet
git remote add origin https://example.invalid/namespace/terraform-provider-talos
goreleaser check
