#!/usr/bin/env bash
# Removes what install.sh installed, and no other version or platform.
# Usage: uninstall.sh VERSION [SOURCE]
set -euo pipefail
. "$(dirname "$0")/project.sh"

addresses=$(full_addresses "${2:-$address}")
for each in $addresses; do
  file=$(mirror_file "$plugins" "$each" "$1")
  if [ ! -e "$file" ]; then
    echo "Not installed: $file"
    continue
  fi
  rm "$file"
  # Even an empty folder would keep the CLIs from asking the registry for this provider.
  folder=$(dirname "$file")
  while [ "$folder" != "$plugins" ] && rmdir "$folder" 2>/dev/null; do folder=$(dirname "$folder"); done
  echo "Removed $file"
done
