# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Markdown tables that also read well in a terminal. Cells are separated by tabs.

function start_table(title, header) { table_title = title; table_rows = 0; add_row(header) }

function add_row(cells) { table_row[++table_rows] = cells }

function print_cells(cell, width, columns,    c) {
  for (c = 1; c <= columns; c++) printf "| %" (c == 1 ? "-" : "") width[c] "s ", cell[c]
  print "|"
}

# A table without rows is left out.
function end_table(    r, c, columns, cell, width) {
  if (table_rows < 2) return
  for (r = table_rows; r >= 1; r--) {
    columns = split(table_row[r], cell, "\t")
    for (c = 1; c <= columns; c++) if (length(cell[c]) > width[c]) width[c] = length(cell[c])
  }
  printf "\n%s\n\n", table_title
  print_cells(cell, width, columns)
  for (c = 1; c <= columns; c++) {
    cell[c] = sprintf("%" width[c] "s", c == 1 ? "" : ":")
    gsub(/ /, "-", cell[c])
  }
  print_cells(cell, width, columns)
  for (r = 2; r <= table_rows; r++) {
    split(table_row[r], cell, "\t")
    print_cells(cell, width, columns)
  }
}
