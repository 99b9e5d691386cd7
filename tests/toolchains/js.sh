# shellcheck shell=bash
# JavaScript, TypeScript and AssemblyScript. Sourced after tests/setup.sh, from the repository's root.

# Installs the linters, the AssemblyScript compiler and the SDK's dependencies. The last also fills
# npm's cache, from which each project's own `npm install` is then served.
install_js() {
  need node nodejs
  need npm npm
  node -e 'const [major, minor] = process.versions.node.split("."); process.exit(major * 1000 + +minor < 20019 ? 1 : 0)' ||
    fail "Node $(node --version) is too old. Install 20.19 or later from https://nodejs.org."
  export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false npm_config_prefer_offline=true

  js_tools="$WASMILL_CACHE/js-$(cat tests/toolchains/js/package.json sdk/js/package.json | cksum | cut -d' ' -f1)"
  if [ ! -e "$js_tools/installed" ]; then
    mkdir -p "$js_tools/sdk"
    cp tests/toolchains/js/package.json "$js_tools"
    cp sdk/js/package.json "$js_tools/sdk"
    # A cached list of versions may be older than a pin.
    (cd "$js_tools" && npm install --prefer-offline=false --no-save ./sdk >&2) ||
      fail "npm could not install the tools in tests/toolchains/js/package.json."
    touch "$js_tools/installed"
  fi
  export PATH="$js_tools/node_modules/.bin:$PATH"
}

# share_js_modules PROJECT
# Spares a project that needs only the SDK its own `npm install`, by lending it the tools' modules.
share_js_modules() {
  install_js
  rm -rf "${1:?}/node_modules"
  ln -s "$js_tools/node_modules" "$1/node_modules"
}

# Works on a copy below the tools, where Node and tsc find them with no node_modules in the checkout.
lint_js() {
  install_js
  local copy status=0
  copy="$(mktemp -d "$js_tools/lint.XXXXXX")"
  cp tests/toolchains/js/* "$copy"
  tar -c --exclude=node_modules --exclude=.wasmill --exclude='*.wasm' \
    sdk/js sdk/templates/{,batch/}{js,ts} tests/{conformance,conformance/batch,conformance/state,http,workloads}/js \
    tests/commands/assemblyscript examples |
    tar -x -C "$copy"
  mkdir "$copy/node_modules"
  ln -s ../sdk/js "$copy/node_modules/wasmill"
  (cd "$copy" && eslint --max-warnings 0 . && tsc -p sdk/js && tsc &&
    node --test --test-reporter=spec sdk/js/test/*.test.js examples/*/*.test.js) || status=$?
  rm -rf "$copy"
  return "$status"
}

# build_assemblyscript_command OUT
build_assemblyscript_command() {
  install_js
  # Without `abort=`, the module would import a function that only a JavaScript host has.
  asc tests/commands/assemblyscript/main.ts --outFile "$1" -O --runtime stub --exportStart _start --use abort=
}
