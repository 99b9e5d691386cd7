# shellcheck shell=bash
# Kotlin, for a plain WASI command that needs WasmGC and exceptions. Sourced after tests/setup.sh, from the repository's root.

KOTLIN_SOURCE=tests/commands/kotlin
KOTLIN_TOOLS="$WASMILL_CACHE/kotlin"

# The tools end too soon for the JVM's second compiler to pay.
run_java_briefly() {
  java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC "$@"
}

run_kotlin() {
  run_java_briefly -cp "$KOTLIN_TOOLS/*" org.jetbrains.kotlin.cli.js.KotlinWasmCompiler -Werror -Wextra \
    -Xwasm-target=wasm-wasi -libraries "$KOTLIN_TOOLS/kotlin-stdlib-wasm-wasi.klib" -ir-output-name command "$@"
}

install_kotlin() {
  need java default-jdk-headless
  need mvn maven
  cmp -s "$KOTLIN_SOURCE/pom.xml" "$KOTLIN_TOOLS/pom.xml" && return
  rm -rf "$KOTLIN_TOOLS"
  mvn -B -q -f "$KOTLIN_SOURCE/pom.xml" dependency:copy-dependencies dependency:copy -DoutputDirectory="$KOTLIN_TOOLS" >&2 ||
    fail "Maven cannot fetch Kotlin's tools."
  cp "$KOTLIN_SOURCE/pom.xml" "$KOTLIN_TOOLS"
}

# The compiler's own warnings fail the build.
lint_kotlin() {
  run_java_briefly -jar "$KOTLIN_TOOLS/linter/ktlint-cli-all.jar" --relative "$KOTLIN_SOURCE"
}

# build_kotlin_command OUT
build_kotlin_command() {
  local build="$KOTLIN_TOOLS/build" digest
  digest="$(cat "$KOTLIN_SOURCE"/*.kt "${BASH_SOURCE[0]}" | sha256sum)"
  if [ "$(cat "$build/digest" 2>/dev/null)" != "$digest" ]; then
    rm -rf "$build"
    # The compiler makes a library first, and links it in a second run.
    run_kotlin -ir-output-dir "$build/library" "$KOTLIN_SOURCE"/*.kt &&
      run_kotlin -ir-output-dir "$build" -Xinclude="$build/library/command.klib" -Xir-produce-js -Xir-dce || return
    echo "$digest" >"$build/digest"
  fi
  cp "$build/command.wasm" "$1"
}
