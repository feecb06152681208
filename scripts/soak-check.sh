#!/usr/bin/env bash
# Shows that the random sequences can fail: with any one safeguard switched off, they must find what it prevents.
# Arguments name the safeguards to try; the default is all.
set -euo pipefail
# shellcheck source=scripts/project.sh
. "$(dirname -- "${BASH_SOURCE[0]}")/project.sh"
cd "$root"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Each line has a file, a function, what that gives when it is off, the kind of step to run, and what they must find.
safeguards='
safety/workers.go|keepBudget|Verdict{}|is off|more workers were down than allowed
safety/workers.go|tryOneFirst|Verdict{}|for workers|a bad change reached a second worker
safety/workloads.go|keepPools|Verdict{}|storage|two storage nodes were out together
safety/workloads.go|Passes|Verdict{}|storage|a storage node went down while its gate was shut
safety/control_planes.go|keepLearner|Verdict{}|join|a learner was rebooted
safety/control_planes.go|keepQuorum|Verdict{}|unwell|a second control plane was down
safety/control_planes.go|awaitControlPlanes|Verdict{}|for control|a bad change reached a second controlplane
safety/control_planes.go|awaitVoters|Verdict{}|join|a voter was rebooted before the new one voted
safety/control_planes.go|keepLastCopy|Verdict{}|tainted|last copy was wiped
safety/control_planes.go|warnOfOutage|Verdict{}|small|an outage was not announced
safety/control_planes.go|MayShrink|true|replaced|a plan may leave one voter of three
safety/confirm.go|Confirm|Verdict{}|bad change|an apply was green beside a node that it broke
safety/confirm.go|allowWatch|Verdict{}|timeout|a change was sent with no time to watch it
safety/effect.go|ConfigEffect|Effect{Reboots: reboots}|bad change|a bad change reached a second\|more workers were down
safety/versions.go|MaySkew|Verdict{}|releases|Kubernetes skips a release
roster/roster.go|Enter|nil|edits|a kept machine was wiped
node/machine.go|Identity|"", nil|edits|a kept machine was wiped'

# One build has a switch in each function, which the variable OFF turns.
cp -R talos/internal "$work/"
while IFS='|' read -r file function results _; do
  [ -n "$file" ] || continue
  awk -v name="$function" -v results="$results" '
    { print }
    /^package / && !imported { print "import soak \"syscall\" // soak-check"; imported = 1 }
    $0 ~ "^func (\\([^)]*\\) )?" name "\\(" { print "if off, _ := soak.Getenv(\"OFF\"); off == \"" name "\" { return " results " }" }
  ' "$work/internal/$file" | awk '!/soak-check$/ || !seen++' >"$work/next"
  grep -q "off == \"$function\"" "$work/next" || fail "$file has no function $function to switch off"
  mv "$work/next" "$work/internal/$file"
  echo "\"talos/internal/$file\": \"$work/internal/$file\""
done <<<"$safeguards" | sort -u | paste -sd , - | sed 's/.*/{"Replace": {&}}/' >"$work/overlay.json"
go test -c -overlay "$work/overlay.json" -vet off -o "$work/soak.test" ./talos/internal/provider

cd talos/internal/provider
set -m # so that a run can be ended together with its CLIs
while IFS='|' read -r file function _ steps fault; do
  [ -n "$file" ] && { [ $# -eq 0 ] || [[ " $* " == *" $function "* ]]; } || continue
  started=$SECONDS
  OFF=$function TMPDIR=$work "$work/soak.test" -test.v -test.parallel 12 -test.run '^TestRandomEdits$' \
    -sequences 100 -steps "$steps" >"$work/log" 2>&1 </dev/null &
  while kill -0 $! 2>/dev/null && ! grep -q "$fault" "$work/log"; do sleep 1; done
  kill -KILL -- -$! 2>/dev/null || true
  wait $! 2>/dev/null || true
  grep -q "$fault" "$work/log" || fail "$(tail -n 200 "$work/log")
Without $function, 100 sequences did not find: $fault"
  echo "Without $function, the sequences found after $((SECONDS - started)) s: $(grep -o -m 1 "$fault" "$work/log")"
done <<<"$safeguards"
