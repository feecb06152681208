#!/usr/bin/env bash
# Generates docs/ from the schema, templates/ and examples/. With --check, only compares.
set -euo pipefail
. "$(dirname "$0")/project.sh"

work_in_temp_dir
trap 'rm -rf "$work"' EXIT

# tfplugindocs would download Terraform to read the schema, so hand it one. It looks the
# provider up under this name.
documented=registry.terraform.io/hashicorp/talos
build_into_mirror "$documented"
mkdir "$work/schema"
cat >"$work/schema/main.tf" <<EOT
terraform {
  required_providers {
    talos = { source = "$documented" }
  }
}
EOT
tofu -chdir="$work/schema" init >/dev/null
tofu -chdir="$work/schema" providers schema -json >"$work/schema.json"

mkdir "$work/site"
cp -R "$root/templates" "$root/examples" "$work/site"
for command in generate validate; do
  tfplugindocs "$command" --provider-dir "$work/site" --provider-name talos \
    --providers-schema "$work/schema.json" >"$work/log" 2>&1 || fail "$(cat "$work/log")"
done

if [ "${1:-}" = --check ]; then
  diff -ru "$root/docs" "$work/site/docs" || fail "docs/ is out of date: run make docs"
  echo "docs/ is current."
else
  rm -rf "$root/docs"
  cp -R "$work/site/docs" "$root/docs"
fi
