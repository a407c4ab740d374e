# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs mana-bench and reports on its figures. scripts/bench is the way in."""
