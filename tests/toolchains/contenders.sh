# shellcheck shell=bash
# What the benchmark compares wasmill with. Sourced after tests/setup.sh, from the repository's root.

install_contenders() {
  local streams="$WASMILL_CACHE/streams" source=tests/bench/contenders/streams
  need javac default-jdk-headless
  need mvn maven
  if ! cmp -s "$source/pom.xml" "$streams/pom.xml"; then
    rm -rf "$streams"
    mvn -B -q -f "$source/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$streams" >&2
    cp "$source/pom.xml" "$streams"
  fi
  javac -Xlint:all,-classfile -Werror -cp "$streams/*" -d "$streams" "$source"/*.java

  local quix="$WASMILL_CACHE/quix" pin=quixstreams==3.28.1
  if [ "$(cat "$quix/pins" 2>/dev/null)" != "$pin" ] || [ ! -x "$quix/bin/python" ]; then
    python3 -m venv --clear "$quix"
    "$quix/bin/pip" install --quiet --disable-pip-version-check "$pin" >&2
    echo "$pin" >"$quix/pins"
  fi
}

# The Java was linted as it was compiled.
lint_contenders() {
  local config=sdk/python/pyproject.toml source=tests/bench/contenders/quix
  ruff check --quiet --no-cache --config "$config" "$source"
  ruff format --quiet --no-cache --config "$config" --diff "$source"
  mypy --config-file "$config" --cache-dir "$WASMILL_CACHE/quix/mypy-cache" --follow-imports silent \
    --python-executable "$WASMILL_CACHE/quix/bin/python" "$source"
}
