# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      full:
        description: Also every rdma-core release, arm64, the packages and the long tests
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: debian:12
      # The tests make network and mount namespaces, and --init reaps the simulator's daemons.
      options: --privileged --init
    steps:
      - name: Install what the actions need
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install micromamba, which fetches Microsoft's provider
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Keep addresses within what GCC 12's sanitizers expect
        run: echo 28 >/proc/sys/vm/mmap_rnd_bits
      - name: Test
        env:
          FULL: ${{ inputs.full && 'yes' || '' }}
        run: |
          git config --global --add safe.directory "$PWD"
          scripts/test ${FULL:+--full}
