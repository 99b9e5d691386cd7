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

# unpack_newest_wasi_libc FOLDER: from Debian unstable, with package lists that the system does not see.
unpack_newest_wasi_libc() (
  local mirror options
  # shellcheck disable=SC2016
  mirror="$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)"
  mkdir -p "$1/lists/partial" && cd "$1" || return
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror sid main" >sources.list
  options=(-qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$PWD/lists"
    -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update && apt-get "${options[@]}" download wasi-libc/sid && dpkg-deb -x wasi-libc_*.deb .
)

# No package registry has wasi-sdk. This lays out Debian's builds of the same parts as wasi-sdk does: a recent clang,
# and the newest wasi-libc under the name wasm32-wasip1 alone. Set WASMILL_TEST_WASI_SDK to test with a real one.
install_wasi_sdk() {
  [ -z "${WASMILL_TEST_WASI_SDK:-}" ] || return 0
  local llvm=22
  local sdk="$WASMILL_CACHE/wasi-sdk-llvm-$llvm" packages=("clang-$llvm" "lld-$llvm" "libclang-rt-$llvm-dev-wasm32")
  if ! dpkg-query --status "${packages[@]}" >/dev/null 2>&1; then
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends "${packages[@]}"; } >&2 ||
      fail "Install Debian's ${packages[*]}, or set WASMILL_TEST_WASI_SDK to the folder of a wasi-sdk."
  fi
  if [ ! -x "$sdk/bin/clang" ]; then
    local sysroot="$sdk/share/wasi-sysroot" part
    rm -rf "$sdk"
    unpack_newest_wasi_libc "$sdk/download" >&2 ||
      fail "Debian's newest wasi-libc cannot be fetched. Set WASMILL_TEST_WASI_SDK to the folder of a wasi-sdk."
    mkdir -p "$sdk/bin" "$sysroot/include" "$sysroot/lib"
    for part in include lib; do
      cp -rL "$sdk/download/usr/$part/wasm32-wasip1" "$sysroot/$part"
    done
    rm -rf "$sdk/download"
    printf '#!/bin/sh\nexec clang-%s --sysroot="%s" "$@"\n' "$llvm" "$sysroot" >"$sdk/bin/clang"
    chmod +x "$sdk/bin/clang"
  fi
  export WASMILL_TEST_WASI_SDK="$sdk"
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
  install_wasi_sdk
}

lint_c() {
  local flags=(-std=c17 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -I sdk/c/include)
  local wasm=(sdk/c/src/*.c sdk/templates/{,batch/}c/*.c tests/{conformance,conformance/{batch,state},http,workloads}/c/*.c
    tests/workloads/c-view/*.c examples/*/handler.c)
  local native=(sdk/c/src/{,state_}testing.c sdk/c/tests/*.c)
  local tidy=(clang-tidy --quiet --config-file=sdk/c/.clang-tidy)
  local build="$WASMILL_CACHE/c-tests"
  clang --target=wasm32-wasi "${flags[@]}" -fsyntax-only "${wasm[@]}" &&
    "$WASMILL_TEST_WASI_SDK/bin/clang" --target=wasm32-wasip1 -msimd128 "${flags[@]}" -fsyntax-only "${wasm[@]}" &&
    clang "${flags[@]}" -fsyntax-only "${native[@]}" &&
    "${tidy[@]}" "${wasm[@]}" -- --target=wasm32-wasi -msimd128 "${flags[@]}" &&
    "${tidy[@]}" "${native[@]}" -- "${flags[@]}" &&
    rm -rf "$build" &&
    cmake -S sdk/c -B "$build" --log-level=WARNING -DWASMILL_TESTS=ON \
      -DCMAKE_C_FLAGS="-g -fsanitize=address,undefined -fno-sanitize-recover=all" &&
    cmake --build "$build" -- --silent &&
    ctest --test-dir "$build" --output-on-failure
}
