# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian's own kernel under QEMU, with the adapter model as its MANA device."""
