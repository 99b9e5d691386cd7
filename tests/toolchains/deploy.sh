# shellcheck shell=bash
# The checkers for deploy/, and the tools of tests/deploy. Sourced after tests/setup.sh, from the repository's root.

DEPLOY_TOOLS="$WASMILL_CACHE/deploy"

# Debian 12 has promtool only in the server's package, which is unpacked here: installing it would start a Prometheus.
fetch_promtool() (
  command -v apt-get >/dev/null || fail "promtool is missing. It comes with Prometheus."
  folder="$(mktemp -d)"
  trap 'rm -rf "$folder"' EXIT
  cd "$folder" || exit
  [ "$(id -u)" != 0 ] || apt-get update -qq || exit
  package=prometheus
  if apt-cache show promtool >/dev/null 2>&1; then
    package=promtool
  fi
  apt-get download -qq -o APT::Sandbox::User=root "$package" && dpkg-deb --extract ./*.deb . &&
    mkdir -p "$DEPLOY_TOOLS/bin" && mv usr/bin/promtool "$DEPLOY_TOOLS/bin"
)

install_deploy() {
  local pins=(
    check-jsonschema==0.39.0 kubernetes-validate==1.37.0
    confluent-kafka==2.16.2 PyYAML==6.0.5 types-PyYAML==6.0.12.20261230 ruff==0.17.8 mypy==2.5.0
  )
  need systemd-analyze systemd
  need bwrap bubblewrap
  command -v promtool >/dev/null || [ -x "$DEPLOY_TOOLS/bin/promtool" ] || fetch_promtool ||
    fail "cannot fetch promtool. Put it on the PATH."
  need_venv "$DEPLOY_TOOLS/python" "the checkers for deploy/" "${pins[@]}"
}

# Every alert has a test, and uses only metrics from docs/reference/metrics.md, which a test holds against what a node serves.
lint_alerts() {
  local rules=deploy/prometheus/alerts.yaml name
  promtool check config --syntax-only deploy/prometheus/prometheus.yaml &&
    promtool check rules "$rules" &&
    promtool test rules deploy/prometheus/alerts.test.yaml || return
  while read -r name; do
    grep -q "^| \`$name\` |" docs/reference/metrics.md || fail "$rules uses $name, which is not in docs/reference/metrics.md."
  done < <(grep -o 'wasmill_[a-z_]*' "$rules")
  while read -r name; do
    grep -qw "alertname: $name" deploy/prometheus/alerts.test.yaml || fail "the alert $name has no test."
  done < <(sed -n 's/^ *- alert: //p' "$rules")
}

# The dashboard uses only metrics and labels from docs/reference/metrics.md, and Prometheus can parse each of its queries.
lint_dashboard() {
  local rules
  rules="$("$DEPLOY_TOOLS/python/bin/python" -B tests/deploy/check_dashboard.py)" &&
    promtool check rules /dev/stdin <<<"$rules"
}

lint_deploy_tests() {
  local bin="$DEPLOY_TOOLS/python/bin" flags=(--quiet --no-cache --config tests/deploy/pyproject.toml)
  "$bin/ruff" check "${flags[@]}" tests/deploy &&
    "$bin/ruff" format "${flags[@]}" --diff tests/deploy &&
    "$bin/mypy" --strict --cache-dir "$DEPLOY_TOOLS/mypy-cache" tests/deploy
}

# systemd-analyze wants the programs to exist, and exits with 0 after some complaints, such as an unknown key.
lint_unit() (
  folder="$(mktemp -d)"
  trap 'rm -rf "$folder"' EXIT
  sed -E 's|^(Exec[A-Za-z]*)=/[^ ]*|\1=/bin/true|' deploy/systemd/wasmill.service >"$folder/wasmill.service"
  complaints="$(systemd-analyze verify "$folder/wasmill.service" 2>&1)" || fail "$complaints"
  [[ $complaints != *wasmill.service* ]] || fail "$complaints"
)

# lint_grace_period CONFIG FILE KEY: the supervisor waits longer than the node may take to stop.
lint_grace_period() {
  local stop grace
  stop="$(sed -nE 's/^shutdown_timeout = "([0-9]+)s"$/\1/p' "$1")"
  grace="$(sed -nE "s/^ *$3[:=] ?([0-9]+)s?$/\1/p" "$2")"
  [[ $stop && $grace && $grace -gt $stop ]] || fail "$3 in $2 must be more seconds than shutdown_timeout in $1."
}

lint_deploy() (
  install_deploy
  local bin="$DEPLOY_TOOLS/python/bin"
  PATH="$PATH:$DEPLOY_TOOLS/bin"
  lint_alerts &&
    lint_dashboard &&
    lint_deploy_tests &&
    lint_unit &&
    "$bin/check-jsonschema" --builtin-schema vendor.compose-spec deploy/compose/compose.yaml &&
    "$bin/kubernetes-validate" --strict deploy/kubernetes/{disruption-budget,secret,service,statefulset}.yaml &&
    lint_grace_period deploy/compose/{config/wasmill.toml,compose.yaml} stop_grace_period &&
    lint_grace_period deploy/kubernetes/{wasmill.toml,statefulset.yaml} terminationGracePeriodSeconds &&
    lint_grace_period deploy/systemd/wasmill.{toml,service} TimeoutStopSec
)
