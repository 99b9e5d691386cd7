# shellcheck shell=bash
# The Python SDK's tools. Source it after tests/setup.sh, from the repository's root.

install_python() {
  local venv="$WASMILL_CACHE/python" tool
  local pins=(componentize-py==0.25.1 ruff==0.17.8 mypy==2.5.0)
  need_venv "$venv" "the Python tools" "${pins[@]}"
  # Only these go on the PATH, so that `python3` and `pip` stay the machine's own.
  mkdir -p "$venv/tools"
  for tool in componentize-py ruff mypy; do
    [ -L "$venv/tools/$tool" ] || ln -s "../bin/$tool" "$venv/tools/$tool"
  done
  # For the SDK's speedups.
  need clang clang
  need wasm-ld lld
  export PATH="$venv/tools:$PATH"
}

lint_python() (
  install_python
  local venv="$WASMILL_CACHE/python" config=sdk/python/pyproject.toml bindings file
  local handlers=(sdk/templates/{,batch/}python/handler.py
    tests/{conformance,conformance/batch,conformance/state,http,workloads}/python*/handler.py examples/*/handler.py)
  bindings="$(mktemp -d)"
  trap 'rm -rf "$bindings"' EXIT
  export PYTHONDONTWRITEBYTECODE=1 MYPY_CACHE_DIR="$venv/mypy-cache" MYPYPATH="sdk/python/src:$bindings/out"

  ruff check --quiet --no-cache --config "$config" sdk/python "${handlers[@]}" || exit
  ruff format --quiet --no-cache --config "$config" --diff sdk/python "${handlers[@]}" || exit
  componentize-py --quiet -d sdk/wit/v2 -d sdk/python/wit -w wasmill:python/http bindings "$bindings/out" || exit
  # The generated bindings give their types, but their own style is not checked.
  mypy --config-file "$config" --follow-imports silent sdk/python/src sdk/python/tests || exit
  # One at a time, since each is the module `handler`.
  for file in "${handlers[@]}"; do
    mypy --config-file "$config" --no-error-summary "$file" || exit
  done

  local tests=("$venv/bin/python" -X dev -m unittest discover --quiet --start-directory sdk/python/tests)
  PYTHONPATH=sdk/python/src "${tests[@]}" || exit
  # Again with the speedups, built for this machine. `-X dev` guards Python's allocations, and clang traps the rest.
  mkdir "$bindings/speedups"
  clang -std=c17 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -O2 -fsanitize=undefined -fsanitize-trap=all \
    -fPIC -fvisibility=hidden -shared -o "$bindings/speedups/_wasmill_speedups.so" sdk/python/speedups/*.c || exit
  PYTHONPATH="sdk/python/src:$bindings/speedups" "${tests[@]}"
)
