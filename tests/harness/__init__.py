# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the tests that drive processes share. The fixtures are in tests/conftest.py."""
