# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# What the scripts share: installing packages, finding the reference rdma-core, and building.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
JOBS=$(nproc)
readonly ROOT JOBS
readonly BUILD_ROOT=$ROOT/build
readonly REFERENCE_RELEASE=65

# shellcheck source=scripts/lib/packages.sh
source "$ROOT/scripts/lib/packages.sh"

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

step() { say "== [$((SECONDS / 60)):$(printf %02d $((SECONDS % 60)))] $*"; }

# Prints the comment that follows the calling script's licence line.
usage() { sed -n '3,/^[^#]\|^$/s/^# \?//p' "$0"; }

usage_error() {
  say "${0##*/}: $*"
  usage >&2
  exit 2
}

take_no_arguments() {
  case ${1:-} in
    -h | --help) usage && exit ;;
    *) (($# == 0)) || usage_error "unknown argument '$1'" ;;
  esac
}

# Runs a command and shows its output only if it fails.
quietly() {
  local output status=0
  output=$("$@" 2>&1) || status=$?
  ((status == 0)) || say "$output"
  return "$status"
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian; assuming that the equivalents of these are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "sudo is missing. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  step "Installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
  # One unreachable source fails the update, though the others may have all that we need.
  quietly "${apt[@]}" update || true
  quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
    die "could not install ${missing[*]}"
}

# Puts rdma-core's own test suite where tests/apps/test_pyverbs.py looks for it, or says why not.
unpack_pyverbs() {
  local target=${XDG_CACHE_HOME:-$HOME/.cache}/libmana/pyverbs scratch archive
  [[ ! -d $target ]] && command -v apt-get >/dev/null || return 0
  step "Unpacking ${PYVERBS_PACKAGES[*]} in $target"
  mkdir -p "${target%/*}"
  scratch=$(mktemp -d "$target.XXXXXX")
  if (cd "$scratch" && quietly apt-get download "${PYVERBS_PACKAGES[@]}"); then
    for archive in "$scratch"/*.deb; do dpkg-deb --extract "$archive" "$scratch/root"; done
    mv -T "$scratch/root" "$target"
  else
    say "Could not download them. Does 'apt-get update' help?"
  fi
  rm -rf "$scratch"
}

has_reference_provider() { [[ -e $1/lib/libibverbs/libmana-rdmav$REFERENCE_RELEASE.so ]]; }

# Sets REFERENCE to the prefix of an rdma-core with Microsoft's provider. Where there is none to be
# had, leaves it empty and says why.
find_reference() {
  REFERENCE=
  if [[ -n ${MANA_REFERENCE_PREFIX:-} ]]; then
    has_reference_provider "$MANA_REFERENCE_PREFIX" ||
      die "MANA_REFERENCE_PREFIX is '$MANA_REFERENCE_PREFIX', which has no" \
        "lib/libibverbs/libmana-rdmav$REFERENCE_RELEASE.so"
    REFERENCE=$(cd "$MANA_REFERENCE_PREFIX" && pwd -P)
    return
  fi

  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/libmana/rdma-core-$REFERENCE_RELEASE
  if ! has_reference_provider "$prefix" && command -v micromamba >/dev/null; then
    step "Installing conda-forge's rdma-core $REFERENCE_RELEASE in $prefix"
    quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "rdma-core=$REFERENCE_RELEASE" || say "micromamba could not install it."
  fi
  if has_reference_provider "$prefix"; then
    REFERENCE=$prefix
  else
    say "Microsoft's provider is not available: put micromamba on PATH, or set" \
      "MANA_REFERENCE_PREFIX to the prefix of an rdma-core $REFERENCE_RELEASE."
  fi
}

# configure TREE [CMAKE_OPTION...] prepares build/TREE.
configure() {
  local tree=$BUILD_ROOT/$1
  shift
  quietly cmake -S "$ROOT" -B "$tree" -G Ninja -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DMANA_FORTIFY=ON -DMANA_REFERENCE_PREFIX="${REFERENCE:-}" "$@"
}

# build TREE [FOLDER...] builds what the named source folders define, or everything.
build() {
  local tree=$BUILD_ROOT/$1
  shift
  quietly ninja -C "$tree" -j "$JOBS" "${@/%//all}"
}

# Prints the name of the RDMA device in this mana-sim. Only that device has GIDs.
simulated_device() {
  "$1" run --private -- sh -c 'ls -d /sys/class/infiniband/*/ports/1/gid_attrs' | cut -d/ -f5
}

# run_tests TREE EXCLUDED_LABELS [CTEST_OPTION...]
run_tests() {
  ctest --test-dir "$BUILD_ROOT/$1" --parallel "$JOBS" --output-on-failure --no-tests=error \
    --label-exclude "^($2)\$" "${@:3}"
}

# The optimised tree, which scripts/test, scripts/demo and scripts/bench share.
configure_release() { configure release -DCMAKE_BUILD_TYPE=Release "$@"; }

# The tree with sanitizers, which scripts/test and scripts/test-releases share.
configure_asan() {
  configure asan -DCMAKE_BUILD_TYPE=Dev -DMANA_SANITIZE=address,undefined -DMANA_CHECK=OFF
}

# shellcheck disable=SC2034
readonly PRODUCT_FOLDERS=(providers/mana sim/preload tools/mana-sim examples)
