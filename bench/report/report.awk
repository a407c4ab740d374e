# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
END { comparison_table(); variant_table(); memory_table(); life_table(); target_table() }
