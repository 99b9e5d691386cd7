# shellcheck shell=bash
# A real ClickHouse, and the Python of the examples' tests. Sourced after tests/setup.sh, from the repository's root.

EXAMPLES_VENV="$WASMILL_CACHE/examples"
CLICKHOUSE_ROOT="$WASMILL_CACHE/clickhouse"
export WASMILL_TEST_CLICKHOUSE="${WASMILL_TEST_CLICKHOUSE:-$CLICKHOUSE_ROOT/clickhouse-server}"

# Its packages, and the libraries that this machine lacks, are only unpacked, since installing them would start a service.
unpack_clickhouse() (
  local packages
  rm -rf "$CLICKHOUSE_ROOT" && mkdir -p "$CLICKHOUSE_ROOT" && cd "$CLICKHOUSE_ROOT" || exit
  mapfile -t packages < <(apt-get install --simulate --no-install-recommends clickhouse-server | awk '/^Inst/ { print $2 }')
  apt-get download -qq clickhouse-server clickhouse-common "${packages[@]}" || exit
  for package in *.deb; do
    dpkg --extract "$package" . && rm "$package" || exit
  done
  cat >clickhouse-server <<'SCRIPT'
#!/bin/sh
root="$(dirname "$0")" libraries="lib/$(uname -m)-linux-gnu"
export LD_LIBRARY_PATH="$root/usr/$libraries/clickhouse:$root/usr/$libraries:$root/usr/lib:$root/$libraries"
exec "$root/usr/sbin/clickhouse-server" "$@"
SCRIPT
  chmod +x clickhouse-server
)

install_examples() {
  local pins=(confluent-kafka==2.16.2 standardwebhooks==1.4.2 ruff==0.17.8 mypy==2.5.0)
  [ -x "$WASMILL_TEST_CLICKHOUSE" ] || unpack_clickhouse || { apt-get update -qq && unpack_clickhouse; } ||
    fail "ClickHouse is missing. Set WASMILL_TEST_CLICKHOUSE to the clickhouse-server binary."

  [ "$(cat "$EXAMPLES_VENV/pins" 2>/dev/null)" = "${pins[*]}" ] && [ -x "$EXAMPLES_VENV/bin/python" ] && return
  need python3 python3
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "Python is too old. Install 3.11 or later."
  # Debian ships this part of the standard library apart, and it has no command for `need` to look for.
  python3 -c 'import ensurepip' 2>/dev/null || need ensurepip python3-venv
  python3 -m venv --clear "$EXAMPLES_VENV" || fail "cannot make a virtual environment in $EXAMPLES_VENV."
  "$EXAMPLES_VENV/bin/pip" install --quiet --disable-pip-version-check "${pins[@]}" >&2 ||
    fail "cannot fetch the packages of the examples' tests. They are: pip install ${pins[*]}"
  echo "${pins[*]}" >"$EXAMPLES_VENV/pins"
}

lint_examples() (
  install_examples
  local flags=(--quiet --no-cache --config tests/examples/pyproject.toml) sources=(examples/tenant-webhooks/*.py)
  export PATH="$EXAMPLES_VENV/bin:$PATH" MYPY_CACHE_DIR="$EXAMPLES_VENV/mypy-cache"
  ruff check "${flags[@]}" tests/examples "${sources[@]}" &&
    ruff format "${flags[@]}" --diff tests/examples "${sources[@]}" &&
    mypy --strict "${sources[@]}"
)
