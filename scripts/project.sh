# shellcheck shell=bash disable=SC2034
# Sourced by the scripts beside it: where the checkout is, the provider's address, and how a
# filesystem mirror is laid out.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
address=$(sed -n 's/^const Address = "\(.*\)"$/\1/p' "$root/talos/address.go")
address=${address#registry.terraform.io/} # a published provider is in both CLIs' registries
plugins=${HOME:-}/.terraform.d/plugins # the mirror that both CLIs read unasked

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

[ -n "$address" ] || fail "talos/address.go has no line const Address = \"…\""

# platform prints this machine's platform as the CLIs name it.
platform() {
  case "$(uname -s) $(uname -m)" in
    "Linux x86_64") echo linux_amd64 ;;
    "Linux aarch64" | "Linux arm64") echo linux_arm64 ;;
    "Darwin x86_64") echo darwin_amd64 ;;
    "Darwin arm64") echo darwin_arm64 ;;
    *) go env GOOS GOARCH | paste -s -d _ - ;;
  esac
}

# full_addresses SOURCE prints the addresses that SOURCE stands for: without a host, each CLI
# assumes its own registry.
full_addresses() {
  local name='[a-z0-9]([a-z0-9-]*[a-z0-9])?' source
  source=$(printf %s "$1" | tr '[:upper:]' '[:lower:]')
  if [[ $source =~ ^$name/$name$ ]]; then
    printf '%s\n' "registry.opentofu.org/$source" "registry.terraform.io/$source"
  elif [[ $source =~ ^$name(\.$name)*(:[0-9]+)?/$name/$name$ ]]; then
    printf '%s\n' "$source"
  else
    fail "\"$1\" is not a provider source; write NAMESPACE/TYPE or HOST/NAMESPACE/TYPE, such as AS=tensor5/talos"
  fi
}

# mirror_file MIRROR ADDRESS VERSION prints where the CLIs look for that provider.
mirror_file() {
  [[ $3 =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "\"$3\" is not a version; write VERSION=1.2.3"
  printf '%s\n' "$1/$2/$3/$(platform)/terraform-provider-${2##*/}_v$3"
}

# work_in_temp_dir makes $work, in which the CLIs see nothing of the user's own settings and find
# providers in $work/mirror alone. The caller removes it.
work_in_temp_dir() {
  work=$(mktemp -d "${TMPDIR:-/tmp}/terraform-provider-talos.XXXXXX")
  mkdir "$work/mirror"
  local variable
  for variable in ${!TF_@} ${!TALOS@}; do unset "$variable"; done
  : >"$work/cli.tfrc"
  export TF_CLI_CONFIG_FILE=$work/cli.tfrc TF_CLI_ARGS_init=-plugin-dir=../mirror
  export TF_IN_AUTOMATION=1 TF_INPUT=0 CHECKPOINT_DISABLE=1
  [ -t 1 ] || export TF_CLI_ARGS=-no-color
}

# build_into_mirror SOURCE builds the provider into $work/mirror.
build_into_mirror() {
  local each file
  (cd "$root" && go build -o "$work/provider" .)
  for each in $(full_addresses "$1"); do
    file=$(mirror_file "$work/mirror" "$each" "$VERSION")
    mkdir -p "$(dirname "$file")"
    ln "$work/provider" "$file"
  done
}
