# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# For the scripts that scripts/test-packages runs in its new root. They work in the folder above
# the checkout, where dpkg-buildpackage leaves the packages.
set -euo pipefail

CHECKOUT=$(cd "$(dirname "$0")/../.." && pwd)
readonly CHECKOUT
cd "$CHECKOUT/.."

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

[[ -e /.throwaway ]] || fail "only scripts/test-packages runs this, in a root of its own"

quietly() {
  "$@" >log 2>&1 || fail "$*"$'\n'"$(<log)"
}

apt_get() {
  quietly apt-get "$@"
}

# rdma-core with its own provider, and what tries ours.
install_rdma_core() {
  apt_get install gcc libc6-dev ibverbs-providers iproute2 libibverbs-dev perftest pkgconf
}

# All that concerns MANA on this system.
snapshot() {
  find /etc /usr -ipath '*mana[-._d]*' -printf '%p %y %l\n' -type f -exec md5sum {} + | sort
  ldconfig --print-cache | sed -n /libmana/p
  dpkg-divert --list '*mana[-._d]*'
}

# is_as FILE: the system is as that snapshot has it.
is_as() {
  snapshot | diff "$1" - || fail "removal did not give everything back"
}

perftest_pair() {
  local command=(mana-sim run --strict --provider system -- timeout 120 "$1" -F)
  ip link set lo up
  "${command[@]}" >/dev/null &
  until grep -qs ' 0A ' /proc/net/tcp /proc/net/tcp6; do
    kill -0 $! || exit
    sleep 0.05
  done
  "${command[@]}" 127.0.0.1
  wait $!
}

# perftest PROGRAM leaves the client's output in `log`.
perftest() {
  quietly unshare --net bash -euo pipefail -c "$(declare -f perftest_pair); perftest_pair $1"
  grep -qE '^ *65536 +[0-9]+ ' log || fail "$1 has no result: $(<log)"
}

# ours_serves FOLDER: with no variable set, programs get the libmana there.
ours_serves() {
  perftest ib_send_bw
  perftest ib_read_bw
  quietly mana-sim run --strict --provider system -- mana-check --timeout 60 --only write
  grep -q "provider  *$1/libmana.so.1.1000" log || fail "another provider: $(<log)"
  # Only ours has the calls that this program links.
  quietly mana-sim run --strict --provider system --profile proposed -- ./example
  quietly mana-sim run --strict -- mana-check --timeout 60 --only write
}

build_example() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs libmana)
  quietly cc "$CHECKOUT/examples/fast_register.c" -o example "${flags[@]}"
}
