# shellcheck shell=bash
# The tools that the manual's pages use, and the Python of tests/docs.
# Sourced after tests/setup.sh, from the repository's root.

# For Go, ClickHouse and the schema registry.
# shellcheck source=tests/toolchains/examples.sh
. tests/toolchains/examples.sh

DOCS_VENV="$WASMILL_CACHE/docs"

install_docs() {
  local pins=(
    markdown-it-py==4.4.0 mdit-py-plugins==0.8.0
    confluent-kafka==2.16.2 standardwebhooks==1.4.2 ruff==0.17.8 mypy==2.5.0
  )
  need bwrap bubblewrap
  need curl curl
  need git git
  need kcat kcat
  need openssl openssl
  install_examples
  need_venv "$DOCS_VENV" "the packages of the manual's tests" "${pins[@]}"
}

lint_docs() (
  install_docs
  local bin="$DOCS_VENV/bin" flags=(--quiet --no-cache --config tests/docs/pyproject.toml)
  "$bin/ruff" check "${flags[@]}" tests/docs &&
    "$bin/ruff" format "${flags[@]}" --diff tests/docs &&
    "$bin/mypy" --strict --cache-dir "$DOCS_VENV/mypy-cache" tests/docs
)
