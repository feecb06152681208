#!/usr/bin/env bash
# Puts a built provider where tofu and terraform find it.
# Usage: install.sh BINARY VERSION [SOURCE]
set -euo pipefail
. "$(dirname "$0")/project.sh"

binary=$1 version=$2 source=${3:-$address}
[ -n "${HOME:-}" ] || fail "HOME is not set"
[ -f "$binary" ] || fail "$binary is not a file"
addresses=$(full_addresses "$source")

replaced=
for each in $addresses; do
  file=$(mirror_file "$plugins" "$each" "$version")
  if [ -e "$file" ] && ! cmp -s "$binary" "$file"; then replaced=yes; fi
  mkdir -p "$(dirname "$file")"
  # A rename leaves a running provider its old file. The copy waits outside the package's
  # folder, all of which is checksummed.
  cp "$binary" "$plugins/.installing.$$"
  chmod 755 "$plugins/.installing.$$"
  mv -f "$plugins/.installing.$$" "$file"
  echo "Installed $file"
done

cat <<EOT

Use it with source = "$source", and run this in each stack (or the same with terraform):

EOT
if [ -n "$replaced" ]; then
  printf '  tofu providers lock -fs-mirror=%q %s  # where the lock file has another build of %s\n' "$plugins" "$source" "$version"
fi
if [ "$source" = "$address" ]; then
  echo "  tofu init"
else
  echo "  tofu init -upgrade"
  echo
  echo "-upgrade moves the lock file to this build, and other providers within their constraints."
  echo "To move this one alone, delete its block from .terraform.lock.hcl and run tofu init."
  echo "Until tofu version lists $source v$version there, the stack still runs the provider it had."
fi

for config in "${TF_CLI_CONFIG_FILE:-}" "$HOME/.tofurc" "$HOME/.terraformrc" "${XDG_CONFIG_HOME:-$HOME/.config}/opentofu/tofurc"; do
  if [ -f "$config" ] && grep -q '^[[:space:]]*provider_installation' "$config" && ! grep -qF "$plugins" "$config"; then
    cat >&2 <<EOT

Warning: $config has a provider_installation block, which turns off the search of that folder.
Add this to the block, and exclude = ["$source"] to its direct block:

  filesystem_mirror {
    path    = "$plugins"
    include = ["$source"]
  }
EOT
  fi
done
