# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
name: Report from a machine
description: Something fails, or you have run libmana on a MANA adapter. Good results help too.
body:
  - type: textarea
    id: what
    attributes:
      label: What happened
      description: The command that you ran, what you expected, and what you got.
    validations:
      required: true
  - type: input
    id: machine
    attributes:
      label: VM size and image
      description: Write "mana-sim" if this was on the simulator.
      placeholder: Standard_E64bs_v6, Ubuntu 24.04
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: The output of mana-check --json
      description: >-
        Run it in the same container or conda environment as your program. Without libmana's
        packages, run `scripts/test-device --report` in a checkout. The report contains the
        machine's IP addresses and the paths of its RDMA libraries; remove what you want to keep
        private.
      render: json
    validations:
      required: true
