# shellcheck shell=bash
# A real ClickHouse, a schema registry, and the Python of the examples' tests.
# Sourced after tests/setup.sh, from the repository's root.

# shellcheck source=tests/toolchains/go.sh
. tests/toolchains/go.sh

EXAMPLES_VENV="$WASMILL_CACHE/examples"
CLICKHOUSE_ROOT="$WASMILL_CACHE/clickhouse"
export WASMILL_TEST_CLICKHOUSE="${WASMILL_TEST_CLICKHOUSE:-$CLICKHOUSE_ROOT/clickhouse-server}"
export WASMILL_TEST_SCHEMA_REGISTRY="$WASMILL_CACHE/schema-registry"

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
  local pins=(
    'confluent-kafka[avro,json,protobuf]==2.16.2' fastavro==1.15.0 jsonschema==4.26.0
    protobuf==7.37.1 googleapis-common-protos==1.76.0 grpcio-tools==1.86.1
    opentelemetry-api==1.46.2 opentelemetry-proto==1.46.2 standardwebhooks==1.4.2 ruff==0.17.8 mypy==2.5.0
  )
  [ -x "$WASMILL_TEST_CLICKHOUSE" ] || unpack_clickhouse || { apt-get update -qq && unpack_clickhouse; } ||
    fail "ClickHouse is missing. Set WASMILL_TEST_CLICKHOUSE to the clickhouse-server binary."

  install_go
  go build -C tests/registry -buildvcs=false -o "$(realpath -m "$WASMILL_TEST_SCHEMA_REGISTRY")" ||
    fail "the schema registry in tests/registry could not be built."

  need_venv "$EXAMPLES_VENV" "the packages of the examples' tests" "${pins[@]}"
}

lint_examples() (
  install_examples
  local flags=(--quiet --no-cache --config tests/examples/pyproject.toml) sources=(examples/tenant-webhooks/*.py)
  export PATH="$EXAMPLES_VENV/bin:$PATH" MYPY_CACHE_DIR="$EXAMPLES_VENV/mypy-cache"
  ruff check "${flags[@]}" tests/examples "${sources[@]}" &&
    ruff format "${flags[@]}" --diff tests/examples "${sources[@]}" &&
    mypy --strict "${sources[@]}" &&
    gofmt -d tests/registry &&
    check_go_module tests/registry
)
