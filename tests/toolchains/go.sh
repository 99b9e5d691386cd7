# shellcheck shell=bash
# Go's tools. Sourced after tests/setup.sh, from the repository's root.

staticcheck_version=v0.7.0

install_go() {
  if ! command -v go >/dev/null && [ -x /usr/local/go/bin/go ]; then
    export PATH="/usr/local/go/bin:$PATH"
  fi
  need go golang-go
  # From 1.21 on, Go fetches the toolchain that go.mod asks for, unless GOTOOLCHAIN forbids it.
  local root tools="$WASMILL_CACHE/staticcheck-$staticcheck_version"
  root="$(cd sdk/go && go list -m >/dev/null && go env GOROOT)" ||
    fail "Go is too old. Install 1.26 or later from https://go.dev/dl."
  export PATH="$tools:$root/bin:$PATH"
  [ -x "$tools/staticcheck" ] || GOBIN="$tools" go install "honnef.co/go/tools/cmd/staticcheck@$staticcheck_version" ||
    fail "staticcheck $staticcheck_version could not be built. Put it in $tools."
}

lint_go() (
  local projects=(sdk/templates/{,batch/}go tests/{conformance,conformance/{batch,state},http,workloads}/go tests/workloads/go-view)
  local module project unformatted
  for module in examples/*/go.mod; do
    projects+=("${module%/go.mod}")
  done
  unformatted="$(gofmt -l sdk/go "${projects[@]}")" || exit
  [ -z "$unformatted" ] || fail "run gofmt -w on: $unformatted"

  # A project looks for the SDK in its own .wasmill folder, so it is checked as a copy.
  copies="$(mktemp -d)"
  trap 'rm -rf "$copies"' EXIT
  check_go_module sdk/go || exit
  for project in "${projects[@]}"; do
    mkdir -p "$copies/$project/.wasmill/sdk"
    # The batch starter has no go.mod of its own.
    cp "${project/templates\/batch/templates}"/go.mod "$project"/*.go "$copies/$project"
    ln -s "$PWD/sdk/go" "$copies/$project/.wasmill/sdk/go"
    check_go_module "$copies/$project" || exit
  done
)

# Lints what is built for the engine, which includes all the glue, then runs the native tests.
check_go_module() (
  cd "$1" &&
    GOOS=wasip1 GOARCH=wasm go vet ./... &&
    GOOS=wasip1 GOARCH=wasm staticcheck ./... &&
    go vet ./... &&
    staticcheck ./... &&
    go test ./...
)
