# shellcheck shell=bash
# Sourced by the scripts that build and test: where the caches are, and how missing tools are got.

export WASMILL_CACHE="${WASMILL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/wasmill-dev}"
CARGO_TARGET_DIR="$(realpath -m "${CARGO_TARGET_DIR:-$WASMILL_CACHE/target}")"
export CARGO_TARGET_DIR

fail() {
  echo "error: $*" >&2
  exit 1
}

# need COMMAND DEBIAN_PACKAGE
need() {
  command -v "$1" >/dev/null && return
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq && apt-get install -y -qq "$2" && return
  fi
  fail "$1 is missing. Install it; on Debian and Ubuntu the package is $2."
}

need_build_tools() {
  command -v cargo >/dev/null || fail "Rust is missing. Install 1.95 or later from https://rustup.rs."
  need c++ build-essential
  need make build-essential
  need cmake cmake
  need perl perl
}

need_target() {
  [ -d "$(rustc --print target-libdir --target "$1")" ] || rustup target add "$1" >&2 ||
    fail "Rust's $1 target is missing. Install it with: rustup target add $1"
}

# need_venv FOLDER WHAT PIN...
need_venv() {
  local venv=$1 what=$2
  shift 2
  [ "$(cat "$venv/pins" 2>/dev/null)" = "$*" ] && [ -x "$venv/bin/python" ] && return
  need python3 python3
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "Python is too old. Install 3.11 or later."
  # Debian ships this part of the standard library apart, and it has no command for `need` to look for.
  python3 -c 'import ensurepip' 2>/dev/null || need ensurepip python3-venv
  python3 -m venv --clear "$venv" || fail "cannot make a virtual environment in $venv."
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 ||
    fail "cannot fetch $what. They are: pip install $*"
  echo "$*" >"$venv/pins"
}

# build_handlers TARGET PACKAGE...
build_handlers() {
  local target=$1
  shift
  need_target "$target"
  cargo build --locked --profile handler --target "$target" "${@/#/--package=}"
}

# Starts Kafka on loopback, exports its addresses, and stops it when the script ends.
start_kafka() {
  kafka_folder="$(mktemp -d)"
  trap 'tests/kafka/broker kill "$kafka_folder"; rm -rf "$kafka_folder"' EXIT
  tests/kafka/broker start "$kafka_folder" "$@"
  set -a
  # shellcheck disable=SC1091
  . "$kafka_folder/env"
  set +a
}

TOOLCHAINS=(rust c go js python zig kotlin console contenders faults examples docs deploy deny)

install_toolchains() {
  local toolchain
  for toolchain in "${TOOLCHAINS[@]}"; do
    # shellcheck disable=SC1090
    . "tests/toolchains/$toolchain.sh"
    "install_$toolchain"
  done
}
