# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# Throwaway Debian roots, in which the commands of the README and of docs/ are run as they stand.

# shellcheck source=scripts/lib/stages.sh
source "$(dirname "${BASH_SOURCE[0]}")/stages.sh"

PATH=$PATH:/usr/sbin
readonly CHECKOUT=/srv/libmana # inside the root
root=

# need_root_of SUITE makes that suite's minimal system, once. It has no compiler, so that a package
# which the scripts or debian/control forget is missed there. Where no root can be used, the script
# ends as skipped.
need_root_of() {
  [[ $1 =~ ^[a-z]+$ ]] || usage_error "'$1' is not the name of a Debian suite"
  if ((EUID != 0)) || ! unshare --mount true; then
    skip_stage "a Debian root needs root, and the right to make a mount namespace"
    exit
  fi
  trap remove_root EXIT
  [[ ! -d $CACHE/roots/$1 ]] || return 0
  install_packages "${ROOT_PACKAGES[@]}"
  step "Making a minimal Debian $1 in $CACHE/roots"
  empty_root
  quietly mmdebstrap --variant=minbase --include=git,sudo --dpkgopt=force-unsafe-io \
    --aptopt='APT::Get::Assume-Yes "true"' --aptopt='APT::Install-Recommends "false"' \
    "$1" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} || die "cannot make a Debian $1"
  mv -T "$root" "$CACHE/roots/$1"
}

remove_root() {
  [[ -z $root ]] || rm -rf --one-file-system "$root"
}

empty_root() {
  remove_root
  mkdir -p "$CACHE/roots"
  root=$(mktemp -d "$CACHE/roots/in-use.XXXXXX")
  chmod 755 "$root"
}

# new_root SUITE makes `root` a fresh copy of that system. Its $CHECKOUT is a repository with one
# commit: this working tree, uncommitted changes included.
new_root() {
  empty_root
  cp -a "$CACHE/roots/$1/." "$root"
  cp --dereference /etc/hosts /etc/resolv.conf "$root/etc"
  touch "$root/.throwaway"
  mkdir "$root$CHECKOUT"
  tar -C "$ROOT" --exclude='./build*' --exclude=./.git --exclude=./.cache -c . |
    tar -C "$root$CHECKOUT" --no-same-owner -x
  quietly in_root 'apt-get update && git init && git add . &&
    git -c user.name=libmana -c user.email=libmana@example.org commit --message=Snapshot'
}

# in_root SHELL_COMMANDS runs them in the root's checkout, and stops at the first that fails.
# The mounts end with them. The root is made the namespace's own, since a process in a mere chroot
# may not make a user namespace, as the tests do.
in_root() {
  # shellcheck disable=SC2016
  unshare --mount sh -ec '
    mount --bind "$0" "$0" && cd "$0"
    for folder in dev proc sys; do mount --rbind "/$folder" "$folder"; done
    mount --move . / && exec chroot . "$@"' "$root" \
    env --ignore-environment --chdir="$CHECKOUT" HOME=/root DEBIAN_FRONTEND=noninteractive \
    PATH=/usr/local/bin:/usr/sbin:/usr/bin bash -euc "$1" </dev/null
}

# documented FILE HEADING prints the first block of shell commands under that heading.
documented() {
  awk -v heading="$2" '
    !inside && /^#+ / { under = substr($0, index($0, " ") + 1) == heading }
    inside && /^```$/ { exit }
    inside { print; printed = 1 }
    under && /^```sh$/ { inside = 1 }
    END { exit !printed }' "$ROOT/$1" || die "$1 has no commands under '$2'"
}
