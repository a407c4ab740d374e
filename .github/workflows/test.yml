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

  # Hosted runners are Azure VMs, and some have a MANA adapter. What it says can correct the model,
  # but depends on the runner and not on the change, so no step here fails the build.
  adapter:
    runs-on: ubuntu-24.04
    steps:
      - name: Look for a MANA adapter
        id: adapter
        run: |
          if grep -qsx 'PCI_ID=1414:00B[9A]' /sys/bus/pci/devices/*/uevent; then
            echo present=true >>"$GITHUB_OUTPUT"
          fi
      - uses: actions/checkout@v4
        if: steps.adapter.outputs.present
        continue-on-error: true
      - name: Run mana-check
        if: steps.adapter.outputs.present
        continue-on-error: true
        timeout-minutes: 20
        run: |
          sudo prlimit --memlock=unlimited --pid $$
          scripts/test-device --report >mana-check.json
      - name: Keep its report
        uses: actions/upload-artifact@v4
        if: steps.adapter.outputs.present
        continue-on-error: true
        with:
          name: mana-check
          path: mana-check.json
