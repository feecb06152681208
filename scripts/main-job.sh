# shellcheck shell=bash disable=SC2154
# Sourced after project.sh, with $work made: runs examples/local against talos-sim.

# start_nodes starts four simulated nodes, and sets the example's variables to their addresses.
start_nodes() {
  local i nodes=() subnet=127.$((RANDOM % 250 + 1)).$((RANDOM % 250)) port=$((RANDOM % 10000 + 20000))
  for i in 1 2 3 4; do
    # Only Linux answers on all of 127/8.
    if [ "$(uname -s)" = Linux ]; then nodes+=("$subnet.$i"); else nodes+=("127.0.0.1:$((port + i))"); fi
  done
  export TF_VAR_control_planes="[\"${nodes[0]}\", \"${nodes[1]}\", \"${nodes[2]}\"]" TF_VAR_workers="[\"${nodes[3]}\"]"

  [ -x "$work/talos-sim" ] || (cd "$root" && go build -o "$work/talos-sim" ./talos/talostest/cmd/talos-sim)
  : >"$work/events"
  "$work/talos-sim" "${nodes[@]}" >>"$work/events" 2>"$work/talos-sim.log" &
  simulator=$!

  for ((i = 0; i < 600; i++)); do
    [ "$(count_events up)" -lt 4 ] || return 0
    kill -0 "$simulator" 2>/dev/null || break
    sleep 0.1
  done
  fail "talos-sim did not start: $(cat "$work/talos-sim.log")"
}

stop_nodes() {
  if [ -n "${simulator:-}" ]; then
    kill "$simulator" 2>/dev/null || true
    wait "$simulator" 2>/dev/null || true
    simulator=
  fi
}

count_events() { grep -c "\"event\": *\"$1\"" "$work/events" || true; }

expect_events() {
  [ "$(count_events "$1")" = "$2" ] || fail "Expected $2 $1 events, but the nodes reported:"$'\n'"$(cat "$work/events")"
}

step() { printf '\n==> %s\n\n' "$*"; }

# run_main_job CLI brings a cluster up, changes a patch and destroys it, in a new folder.
run_main_job() {
  local stack seen cli changed=(-var time_server=new.example.com)
  stack=$(mktemp -d "$work/stack.XXXXXX")
  cli=("$1" -chdir="$stack")
  cp "$root/examples/local/main.tf" "$stack"

  step "Starting three control planes and a worker. They are SIMULATED by talos-sim, not real Talos."
  start_nodes
  cat "$work/events"
  "${cli[@]}" init >/dev/null

  step "Generating configs, applying them and bootstrapping, with $(basename "$1")"
  "${cli[@]}" apply -auto-approve >"$work/log" || fail "$(cat "$work/log")"
  grep -E 'Creation complete|Apply complete' "$work/log"
  expect_events apply 4
  expect_events bootstrap 1

  step "The kubeconfig is an output:"
  "${cli[@]}" output -raw kubeconfig | grep -E 'server:|current-context:'

  step "Changing a patch: every node gets another time server"
  seen=$(wc -l <"$work/events")
  "${cli[@]}" apply -auto-approve "${changed[@]}"

  step "What the simulated nodes saw of that change:"
  tail -n +$((seen + 1)) "$work/events"
  expect_events apply 8
  expect_events bootstrap 1

  step "The next plan reads each node's config, and finds nothing to do"
  "${cli[@]}" plan -detailed-exitcode "${changed[@]}"

  step "Cleaning up"
  "${cli[@]}" destroy -auto-approve "${changed[@]}" | grep 'Destroy complete'
  stop_nodes
}
