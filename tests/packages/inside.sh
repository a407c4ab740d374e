# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# For the scripts that scripts/test-packages runs in its new root, from the folder of the packages.
set -euo pipefail
cd "$(dirname "$0")"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

[[ $PWD == /srv ]] || fail "only scripts/test-packages runs this, in a root of its own"

quietly() {
  "$@" >log 2>&1 || fail "$*"$'\n'"$(<log)"
}

apt_get() {
  quietly env DEBIAN_FRONTEND=noninteractive apt-get --yes --no-install-recommends \
    -o Dpkg::Options::=--force-unsafe-io "$@"
}

# All that concerns MANA on this system.
snapshot() {
  find /etc /usr -ipath '*mana[-._d]*' -printf '%p %y %l\n' -type f -exec md5sum {} + | sort
  ldconfig --print-cache | grep mana
  dpkg-divert --list
}

perftest_pair() {
  local command=(mana-sim run --strict --provider system -- timeout 120 "$1" --ib-dev mana_0 -F)
  ip link set lo up
  "${command[@]}" >/dev/null &
  until grep -qs ' 0A ' /proc/net/tcp /proc/net/tcp6; do
    kill -0 $! || exit
    sleep 0.05
  done
  "${command[@]}" 127.0.0.1 | grep -E '^ *65536 +[0-9]+ '
  wait $!
}

# ours_serves FOLDER: with no variable set, programs get the libmana there.
ours_serves() {
  local program
  for program in ib_send_bw ib_read_bw; do
    quietly unshare --net bash -euo pipefail -c "$(declare -f perftest_pair); perftest_pair $program"
  done
  quietly mana-sim run --strict --provider system -- mana-check --timeout 60 --only write
  grep -q "provider  *$1/libmana.so.1.1000" log || fail "another provider: $(<log)"
  # Only ours has the calls that this program links.
  quietly mana-sim run --strict --provider system --profile proposed -- ./example
  quietly mana-sim run --strict -- mana-check --timeout 60 --only write
}

build_example() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs libmana)
  quietly cc fast_register.c -o example "${flags[@]}"
}
