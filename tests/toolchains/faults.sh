# shellcheck shell=bash
# The fault harness's Python and its linters. Sourced after tests/setup.sh, from the repository's root.

FAULTS_VENV="$WASMILL_CACHE/faults"

install_faults() {
  local pins=(confluent-kafka==2.16.2 ruff==0.17.8 mypy==2.5.0)
  need unshare util-linux
  need mount mount
  need_venv "$FAULTS_VENV" "the fault harness's packages" "${pins[@]}"
}

lint_faults() (
  install_faults
  cd tests/faults || exit
  export PATH="$FAULTS_VENV/bin:$PATH" PYTHONDONTWRITEBYTECODE=1 MYPY_CACHE_DIR="$FAULTS_VENV/mypy-cache"
  ruff check --quiet --no-cache . &&
    ruff format --quiet --no-cache --diff . &&
    mypy --strict src &&
    PYTHONPATH=src python -m unittest discover --quiet --start-directory tests
)
