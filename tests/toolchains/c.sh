# shellcheck shell=bash
# The tools for handlers in C. Sourced after tests/setup.sh, from the repository's root.

# need_library DEBIAN_PACKAGE COMMAND...: `need` for a library, which is there if COMMAND succeeds.
need_library() {
  local package=$1
  shift
  "$@" 2>/dev/null || need "$package" "$package"
}

has_wasi_libc() {
  clang --target=wasm32-wasi -fsyntax-only -include wasi/api.h -x c /dev/null
}

has_wasi_builtins() {
  [ -f "$(clang --target=wasm32-wasi -print-libgcc-file-name)" ]
}

has_libfuzzer() {
  find "$(clang -print-resource-dir)/" -name 'libclang_rt.fuzzer*' | grep -q .
}

install_c() {
  need clang clang
  need wasm-ld lld
  need clang-tidy clang-tidy
  need cmake cmake
  need make build-essential
  need cc build-essential
  need_library wasi-libc has_wasi_libc
  need_library libclang-rt-dev-wasm32 has_wasi_builtins
  need_library libclang-rt-dev has_libfuzzer
}

lint_c() {
  local flags=(-std=c17 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -I sdk/c/include)
  local wasm=(sdk/c/src/*.c sdk/templates/c/*.c tests/conformance/c/*.c tests/workloads/c/*.c examples/*/handler.c)
  local native=(sdk/c/src/testing.c sdk/c/tests/*.c)
  local tidy=(clang-tidy --quiet --config-file=sdk/c/.clang-tidy)
  local build="$WASMILL_CACHE/c-tests"
  clang --target=wasm32-wasi "${flags[@]}" -fsyntax-only "${wasm[@]}" &&
    clang "${flags[@]}" -fsyntax-only "${native[@]}" &&
    "${tidy[@]}" "${wasm[@]}" -- --target=wasm32-wasi "${flags[@]}" &&
    "${tidy[@]}" "${native[@]}" -- "${flags[@]}" &&
    rm -rf "$build" &&
    cmake -S sdk/c -B "$build" --log-level=WARNING -DWASMILL_TESTS=ON \
      -DCMAKE_C_FLAGS="-g -fsanitize=address,undefined -fno-sanitize-recover=all" &&
    cmake --build "$build" -- --silent &&
    ctest --test-dir "$build" --output-on-failure
}
