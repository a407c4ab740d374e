# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash disable=SC2034
# For the scripts in this folder, each run as SCRIPT BUILD_DIRECTORY CASE. A case has a directory
# of its own for its fabrics, and fails if it leaves anything there.
set -euo pipefail

readonly BUILD=$1 CASE=$2
sim=$BUILD/bin/mana-sim
actor=$BUILD/tests/bin/sim_actor
scratch=$(mktemp -d /tmp/mana-test.XXXXXX)
export MANA_SIM_TMPDIR=$scratch/fabrics
mkdir "$MANA_SIM_TMPDIR"
unset MANA_SIM_FABRIC
PATH=$PATH:/usr/sbin:/sbin
cd "$scratch"

clean_up() {
  local job
  for job in $(jobs -p); do kill -KILL "$job" 2>/dev/null || true; done
  rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*" >&2
  [[ ! -e $scratch/background ]] || sed 's/^/background: /' "$scratch/background" >&2
  exit 1
}

skip() {
  [[ ${CI:-} != true ]] || fail "$@"
  echo "Skipped: $*"
  exit 77
}

need() {
  command -v "$1" >/dev/null || skip "$1 is not installed"
}

# Sets `isolate` to a command prefix that gives new user and network namespaces.
need_namespaces() {
  isolate=(unshare --map-root-user --net)
  "${isolate[@]}" true 2>/dev/null || skip "cannot make a user and a network namespace"
}

# expect STATUS COMMAND... keeps stdout and stderr in `output`.
expect() {
  local status=0
  output=$("${@:2}" 2>&1) || status=$?
  ((status == $1)) || fail "status $status instead of $1 from: ${*:2}"$'\n'"$output"
}

says() {
  grep -Eq -- "$1" <<<"$output" || fail "no line like '$1' in:"$'\n'"$output"
}

never_says() {
  ! grep -Eq -- "$1" <<<"$output" || fail "a line like '$1' in:"$'\n'"$output"
}

eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "never came true: $*"
    sleep 0.01
  done
}

is_waiting() {
  ! has_ended "$background" || fail "the background job ended early"
  grep -qs 'waiting$' background
}

# start COMMAND... runs it as the job `background`, until it says that it is waiting.
start() {
  rm -f input background
  mkfifo input
  "$@" <input >background 2>&1 &
  background=$!
  exec {to_background}>input
  eventually is_waiting
}

resume() {
  echo >&"$to_background"
}

# finish STATUS lets the job go on to its end, and keeps what it printed in `output`.
finish() {
  local status=0
  exec {to_background}>&-
  wait "$background" || status=$?
  output=$(<background)
  ((status == $1)) || fail "status $status instead of $1 from the background job"
}

# What the actor in the background printed for an act.
result_of() {
  sed -n "s/^$1: //p" background
}

# status_is JQ_CONDITION
status_is() {
  "$sim" status --json | jq -e "$1" >/dev/null
}

daemon_pid() {
  "$sim" status --json | jq .daemon_pid
}

has_ended() {
  [[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"
}

# has_slept PID: it was asleep, and was not scheduled at all, for half a second.
has_slept() {
  local before
  before=$(grep -E '^State|ctxt_switches' "/proc/$1/status")
  sleep 0.5
  [[ $before == *sleeping* && $before == $(grep -E '^State|ctxt_switches' "/proc/$1/status") ]]
}

nothing_is_left() {
  [[ -z $(ls -A "$MANA_SIM_TMPDIR") ]]
}

run_case() {
  need jq
  "test_$CASE"
  nothing_is_left || fail "left behind: $(ls -A "$MANA_SIM_TMPDIR")"
}
