# shellcheck shell=bash
# A real OCI registry, and skopeo to push to it. Sourced after tests/setup.sh, from the repository's root.

OCI_ROOT="$WASMILL_CACHE/docker-registry"
export WASMILL_TEST_REGISTRY="${WASMILL_TEST_REGISTRY:-$OCI_ROOT/usr/bin/docker-registry}"

install_oci() {
  need skopeo skopeo
  [ ! -x "$WASMILL_TEST_REGISTRY" ] || return 0
  # The package is only unpacked, since installing it would start a registry on every interface.
  mkdir -p "$OCI_ROOT"
  (
    cd "$OCI_ROOT" &&
      { apt-get download -qq docker-registry || { apt-get update -qq && apt-get download -qq docker-registry; }; } &&
      dpkg --extract docker-registry_*.deb .
  ) || fail "An OCI registry is missing. Set WASMILL_TEST_REGISTRY to the binary of CNCF Distribution."
}
