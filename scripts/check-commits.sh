#!/usr/bin/env bash
# Checks that commit subjects are Conventional Commits: the release notes are made of them.
# Usage: check-commits.sh REVISION-RANGE
set -euo pipefail

style='^(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\([a-z0-9_./,-]+\))?!?: [^ ]'
subjects=$(git log --no-merges --format=%s "$1" --)

if [ -n "$subjects" ] && grep -Ev "$style" <<<"$subjects"; then
  echo 'Write these subjects as "type: what it does", for example "fix: keep the staged config".' >&2
  exit 1
fi
