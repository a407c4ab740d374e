# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash

# Ends the test unless the prefix holds Microsoft's provider: as skipped, or in CI as failed.
require_reference() {
  [[ -n $1 && -e $1/lib/libmana.so.1 ]] && return
  echo "Microsoft's provider is not available: set MANA_REFERENCE_PREFIX to an rdma-core 65."
  [[ ${CI:-} == true ]] && exit 1
  exit 77
}
