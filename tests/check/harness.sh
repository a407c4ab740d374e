# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash disable=SC2034
# For the tests of mana-check.

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
# shellcheck source=tests/sim/harness.sh
source "$SOURCE/tests/sim/harness.sh"
unset MANA_WQE_FORMAT

# Patient enough for a busy machine.
check=("$BUILD/bin/mana-check" --timeout 60)

# report STATUS COMMAND... keeps the JSON in the file `report.json`.
report() {
  local status=0
  "${@:2}" --json >report.json || status=$?
  ((status == $1)) || fail "status $status instead of $1 from: ${*:2}"$'\n'"$(<report.json)"
}

# holds JQ_CONDITION [FILE]
holds() {
  local file=${2:-report.json}
  jq -e 'def named(v): [.checks[] | select(.verdict == v) | .name];'"$1" "$file" >/dev/null ||
    fail "not true: $1"$'\n'"$(<"$file")"
}

# Sets `on_microsoft` to a prefix for commands inside `mana-sim run --provider system`.
need_microsoft() {
  [[ -e ${MANA_REFERENCE_PREFIX:-/nonexistent}/lib/libmana.so.1 ]] ||
    skip "MANA_REFERENCE_PREFIX does not name an rdma-core with Microsoft's provider"
  on_microsoft=(env "LD_LIBRARY_PATH=$MANA_REFERENCE_PREFIX/lib")
}
