#!/usr/bin/env bash
# Runs examples/local against simulated nodes, in a folder that it then removes.
# Usage: demo.sh CLI
set -euo pipefail
. "$(dirname "$0")/project.sh"
. "$root/scripts/main-job.sh"

command -v "$1" >/dev/null || fail "CLI=$1 is not a program; leave CLI out to have one installed"

work_in_temp_dir
trap 'stop_nodes; rm -rf "$work"' EXIT

step "Building the provider (the first build takes a few minutes)"
build_into_mirror "$address"
run_main_job "$1"
