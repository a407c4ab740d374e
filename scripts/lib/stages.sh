# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# What scripts/lint and the scripts of `scripts/test --full` share.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/libmana

skip_stage() {
  [[ ${CI:-} != true ]] || die "$*"
  say "Skipped: $*"
}

# from_conda_forge FOLDER PACKAGE PROGRAM sees that the cache has FOLDER/bin/PROGRAM. It fails
# without a word if that takes micromamba and there is none.
from_conda_forge() {
  [[ ! -x $CACHE/$1/bin/$3 ]] || return 0
  command -v micromamba >/dev/null || return
  quietly micromamba create --yes --prefix "$CACHE/$1" --override-channels --channel conda-forge \
    "$2" || die "micromamba could not install $2"
}

# One simulator and one mana-check serve every provider, since they use no private interface.
build_tools() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_LIBRARY_PACKAGES[@]}" "${DEMO_PACKAGES[@]}"
  find_reference
  configure_release -DBUILD_TESTING=ON
  build release "${PRODUCT_FOLDERS[@]}" tools/mana-check
}

# A prefix that brings its own C library has this too.
readonly OWN_LOADER=lib/ld-linux-x86-64.so.2

# simulate_with TREE RDMA_CORE_PREFIX PROFILE PROGRAM... runs it in the simulator, on that tree's
# provider and that prefix's libibverbs, and in a network namespace of its own.
simulate_with() {
  local libraries=$BUILD_ROOT/$1/lib loader=()
  [[ ! -e $2/$OWN_LOADER ]] ||
    loader=("LSAN_OPTIONS=suppressions='$ROOT/tests/libibverbs/loader.supp'" "$2/$OWN_LOADER")
  "$ROOT/tests/contract/own_network" \
    "$BUILD_ROOT/release/bin/mana-sim" run --private --strict --provider system --profile "$3" -- \
    env RDMAV_DRIVERS="$libraries/libmana" LD_LIBRARY_PATH="$libraries:$2/lib" \
    "${loader[@]}" "${@:4}"
}

# run_traffic TREE RDMA_CORE_PREFIX
run_traffic() {
  local profile output
  for profile in legacy proposed; do
    output=$(simulate_with "$1" "$2" "$profile" "$BUILD_ROOT/release/bin/mana-check" \
      --timeout 60 2>&1) || die "$output"
    [[ $output == *"provider    $BUILD_ROOT/$1/lib/"* && $output == *"libibverbs  $2/"* ]] ||
      die "other libraries were loaded: $output"
    say "$profile: $(grep '^Checks:' <<<"$output")"
  done
}
