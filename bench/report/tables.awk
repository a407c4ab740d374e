# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The tables of what was measured.

function times(factor) { return sprintf("%.2fx", factor) }

function both(item, figure, format) {
  if (!has(item, OURS, figure)) return ""
  return sprintf(format " / " format, value(item, THEIRS, figure), value(item, OURS, figure))
}

function both_and_ratio(item, figure, format) {
  return both(item, figure, format) "\t" (has(item, OURS, figure) ? times(ratio(item, figure)) : "")
}

function add_comparisons(main,    i, w) {
  for (i = 1; i <= workloads; i++) {
    w = workload[i]
    if ((group[w] == "main") != main || !has(w, THEIRS, "ns")) continue
    add_row(description[w] "\t" both_and_ratio(w, "ns", "%5.1f") "\t" \
            both_and_ratio(w, "instructions", "%4.0f") "\t" both(w, "doorbells", "%.2f") "\t" \
            (has(w, OURS, "instructions") ? sprintf("%.0f", value(w, OURS, "harness_instructions")) : ""))
  }
}

function comparison_table() {
  start_table("Per operation, Microsoft's / ours. Times include the harness; its instructions " \
              "stand apart.",
              "Workload\tNanoseconds\tRatio\tInstructions\tRatio\tDoorbells\tHarness")
  add_comparisons(1)
  if (all_main_measured())
    add_row("**geometric mean**\t\t" times(mean_ratio("ns")) "\t\t" times(mean_ratio("instructions")))
  add_comparisons(0)
  end_table()
}

function cost(item, subject) {
  if (!has(item, subject, "ns")) return ""
  return sprintf("%.1f / %4s", value(item, subject, "ns"),
                 has(item, subject, "instructions") ? int(value(item, subject, "instructions") + 0.5) : "-")
}

function variant_table(    i, w) {
  start_table("Ours by WQE format and interface, nanoseconds / instructions. The last column is " \
              "`ibv_wr_*` and\n`ibv_cq_ex` in a thread domain.",
              "Workload\tLegacy\tExtended\tThread domain")
  for (i = 1; i <= workloads; i++) {
    w = workload[i]
    if (w in measured)
      add_row(description[w] "\t" cost(w, OURS) "\t" cost(w, "extended") "\t" cost(w, "thread-domain"))
  }
  end_table()
}

function without_read_ring(item, subject) {
  return value(item, subject, "bytes") - value(item, subject, "read_ring_bytes")
}

function add_memory(item, depth) {
  if (!(item in measured)) return
  add_row(depth "\t" both(item, "bytes", "%.0f") "\t" both(item, "read_ring_bytes", "%.0f") "\t" \
          sprintf("%.0f / %.0f", without_read_ring(item, THEIRS), without_read_ring(item, OURS)))
}

function memory_table() {
  start_table("Bytes per QP with one SGE, Microsoft's / ours.",
              "Depth of each queue\tIn all\tREAD ring\tThe rest")
  add_memory("memory-16", "16")
  add_memory("memory-1024", "1,024")
  end_table()
}

function add_life(step, figure,    few, many) {
  few = value("life-1000", OURS, figure)
  many = value("life-10000", OURS, figure)
  if (few) add_row(sprintf("%s\t%.1f\t%.1f\t%.1fx", step, few, many, many / few))
}

function life_table() {
  start_table("Milliseconds for all QPs of one CQ, with the simulated kernel's share.",
              "Step\t1,000 QPs\t10,000 QPs\tGrowth")
  add_life("create, connect, post a send and a receive", "create_ms")
  add_life("move to ERR, poll the flushes", "flush_ms")
  add_life("destroy", "destroy_ms")
  end_table()
}
