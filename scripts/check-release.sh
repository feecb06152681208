#!/usr/bin/env bash
# Releases HEAD from a clone, signed with a throwaway key and published nowhere, then uses the
# result as a stranger would. It builds for six platforms, so the first run is slow.
set -euo pipefail
. "$(dirname "$0")/project.sh"
. "$root/scripts/main-job.sh"

for program in git gpg unzip; do command -v "$program" >/dev/null || fail "this check needs $program on PATH"; done

work_in_temp_dir
export GNUPGHOME=$work/gnupg
trap 'stop_nodes; gpgconf --kill gpg-agent; rm -rf "$work"' EXIT
name=terraform-provider-talos_$VERSION

step "Making a signed snapshot release of $VERSION"
mkdir -m 700 "$GNUPGHOME"
gpg --quiet --batch --passphrase '' --quick-generate-key 'Throwaway key' rsa3072 sign 1d
fingerprint=$(gpg --with-colons --list-keys 2>/dev/null | awk -F : '$1 == "fpr" { print $10; exit }')
git clone --quiet "file://$root" "$work/clone"
(cd "$work/clone" && GPG_FINGERPRINT=$fingerprint SNAPSHOT_VERSION=$VERSION goreleaser release --snapshot --timeout 2h)

step "Verifying it as a registry would"
mkdir "$work/assets"
cp "$work/clone/dist/$name"_* "$work/assets"
cp "$work/clone/terraform-registry-manifest.json" "$work/assets/${name}_manifest.json" # as the upload names it
cd "$work/assets"
gpg --verify "${name}_SHA256SUMS.sig" "${name}_SHA256SUMS"
! grep -q 'BEGIN PGP' "${name}_SHA256SUMS.sig" || fail "the signature must be binary"
if command -v sha256sum >/dev/null; then sha256sum -c "${name}_SHA256SUMS"; else shasum -a 256 -c "${name}_SHA256SUMS"; fi
grep -q " ${name}_manifest.json$" "${name}_SHA256SUMS" || fail "the manifest has no checksum"
for each in {linux,darwin,windows}_{amd64,arm64}; do
  grep -q " ${name}_$each.zip$" "${name}_SHA256SUMS" || fail "$each has no checksum"
  unzip -l "${name}_$each.zip" | grep -E " terraform-provider-talos_v$VERSION(\.exe)?$" || fail "$each holds no provider"
done
for each in $(full_addresses "$address"); do
  mkdir -p "$work/mirror/$each"
  cp ./*.zip "$work/mirror/$each"
done

for cli in tofu terraform; do
  step "$cli: the main job, from the zip"
  run_main_job "$cli"

  step "$cli: locking Linux and macOS on both architectures"
  mkdir "$work/lock-$cli"
  cp "$root/examples/local/main.tf" "$work/lock-$cli"
  "$cli" -chdir="$work/lock-$cli" providers lock -fs-mirror=../mirror -platform={linux,darwin}_{amd64,arm64}
  [ "$(grep -c '"h1:' "$work/lock-$cli/.terraform.lock.hcl")" = 4 ] || fail "the lock file lacks a platform"
done

step "Installing from the clone into an empty home folder"
GOCACHE=$(go env GOCACHE) GOMODCACHE=$(go env GOMODCACHE) GOENV=$(go env GOENV)
export GOCACHE GOMODCACHE GOENV HOME="$work/a home"
mkdir "$HOME"
unset TF_CLI_CONFIG_FILE TF_CLI_ARGS_init XDG_CONFIG_HOME XDG_DATA_HOME
make -C "$work/clone" install VERSION="$VERSION"

for cli in tofu terraform; do
  step "$cli: the main job, from make install"
  run_main_job "$cli"
done

step "The release works."
