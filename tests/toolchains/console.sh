# shellcheck shell=bash
# The browser and the linters for the web console. Sourced after tests/setup.sh, from the repository's root.

install_console() {
  need chromium chromium
  need node nodejs
  need npm npm
  node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
    fail "Node $(node --version) is too old. Install 20 or later from https://nodejs.org."

  console_tools="$WASMILL_CACHE/console-$(cksum <tests/console/package.json | cut -d' ' -f1)"
  if [ ! -e "$console_tools/installed" ]; then
    mkdir -p "$console_tools"
    cp tests/console/package.json "$console_tools"
    # A cached list of versions may be older than a pin.
    (cd "$console_tools" && npm install --prefer-offline=false --no-save --no-audit --no-fund --ignore-scripts >&2) ||
      fail "npm could not install the tools in tests/console/package.json."
    touch "$console_tools/installed"
  fi
}

# in_console_copy COMMAND...
# Runs it in a copy of tests/console below the tools, where Node finds them with no node_modules in the checkout.
in_console_copy() {
  install_console
  local copy status=0
  copy="$(mktemp -d "$console_tools/copy.XXXXXX")"
  cp -r tests/console/. engine/console docs/reference/openapi.json "$copy" &&
    (cd "$copy" && PATH="$console_tools/node_modules/.bin:$PATH" "$@") || status=$?
  rm -rf "$copy"
  return "$status"
}

# copy_preact FOLDER
# Writes the files of the Preact that tests/console/package.json pins.
copy_preact() {
  install_console
  local package="$console_tools/node_modules/preact"
  mkdir -p "$1"
  # The engine serves only `.js` as JavaScript.
  cp "$package/dist/preact.mjs" "$1/preact.js"
  cp "$package/LICENSE" "$1"
  node -p 'require(process.argv[1]).version' "$package/package.json" >"$1/VERSION"
}

vendor_preact() {
  copy_preact engine/console/vendor/preact
}

check_vendored_preact() {
  local pinned status=0
  pinned="$(mktemp -d)"
  copy_preact "$pinned"
  diff -rq "$pinned" engine/console/vendor/preact || status=$?
  rm -rf "$pinned"
  [ "$status" = 0 ] || fail "engine/console/vendor/preact differs from the pinned package. Run vendor_preact."
}

# The console's types come from the OpenAPI file, so tsc also holds the two against each other.
# Preact's types come from its package, so the binary does not embed them.
lint_console() {
  check_vendored_preact
  in_console_copy sh -c 'eslint --max-warnings 0 . &&
    prettier --print-width 120 --log-level warn --check "**/*.js" "!console/vendor/**" &&
    openapi-typescript openapi.json --default-non-nullable=false --root-types --root-types-no-schema-prefix >openapi.d.ts &&
    echo "export * from \"preact\";" >console/vendor/preact/preact.d.ts &&
    tsc'
}
