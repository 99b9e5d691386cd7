# shellcheck shell=bash
# Rust's tools. Sourced after tests/setup.sh, from the repository's root.

install_rust() {
  need_build_tools
  need_target wasm32-wasip2
}

lint_rust() (
  (cargo fmt --version && cargo clippy --version) >/dev/null 2>&1 || rustup component add rustfmt clippy
  cargo fmt --all --check
  cargo clippy --locked --workspace --all-targets -- -D warnings
  # --all-targets leaves out a test that is not run by default, even if it is named.
  cargo clippy --locked --workspace --test e2e --test upgrade -- -D warnings
  cargo clippy --locked --target wasm32-wasip2 --workspace --exclude=wasmill{,-core,-json,-tests} -- -D warnings

  # A project looks for the SDK in its own .wasmill folder, so it is checked as a copy.
  copy="$(mktemp -d)"
  trap 'rm -rf "$copy"' EXIT
  mkdir "$copy/.wasmill"
  cp -r sdk "$copy/.wasmill"
  for project in sdk/templates/{,batch/}rust tests/conformance/{,batch/,state/}rust examples/*/src/..; do
    manifest="$project/Cargo.toml"
    [ -f "$manifest" ] || manifest=sdk/templates/rust/Cargo.toml.in
    rustfmt --check --edition 2024 "$project/src/lib.rs"
    cp -r "$project/src" "$copy"
    sed s/__NAME__/template/ "$manifest" >"$copy/Cargo.toml"
    cargo clippy --quiet --all-targets --manifest-path "$copy/Cargo.toml" -- -D warnings
  done
)
