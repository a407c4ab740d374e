# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The project's goals beside what was measured.

function add_target(what, format, result, goal, met) {
  add_row(what "\t" goal "\t" sprintf(format, result) "\t" (met ? "met" : "**missed**"))
}

function at_least(what, format, result, bound) {
  add_target(what, format, result, "at least " sprintf(format, bound), result >= bound)
}

function at_most(what, format, result, bound) {
  add_target(what, format, result, "at most " sprintf(format, bound), result <= bound)
}

function speed_target(item, bound) {
  if (item in measured) at_least("speed: " description[item], "%.2fx", ratio(item, "ns"), bound)
}

function instruction_target(item, subject, bound, what) {
  if (!(item in measured)) return
  at_most("instructions: " (what ? what : description[item]), "%.0f",
          int(value(item, subject, "instructions") + 0.5), bound)
}

function main_targets(    i, w, slowest, dearest, extended) {
  for (i = 1; i <= workloads; i++) {
    w = workload[i]
    if (group[w] != "main") continue
    if (!slowest || ratio(w, "ns") < slowest) slowest = ratio(w, "ns")
    extended = value(w, "extended", "instructions") / value(w, OURS, "instructions")
    if (extended > dearest) dearest = extended
  }
  at_least("speed: geometric mean of the eight", "%.2fx", mean_ratio("ns"), 3)
  at_least("speed: the worst of the eight", "%.2fx", slowest, 1.5)
  at_most("instructions: extended over legacy, worst of the eight", "%.2fx",
          sprintf("%.2f", dearest) + 0, 1)
}

# One for each ring of a list, and one for the progress CQE.
function doorbell_target(item, list_length, bound) {
  if (!(item in measured)) return
  at_most("doorbells: " description[item] " x " list_length, "%.0f",
          int(value(item, OURS, "doorbells") * list_length + 0.5), bound)
}

function memory_target(item, depth) {
  if (!(item in measured)) return
  at_most("memory over Microsoft's at depth " depth ", READ ring aside", "%.2fx",
          without_read_ring(item, OURS) / without_read_ring(item, THEIRS), 1.25)
}

function life_ms(item) {
  return value(item, OURS, "create_ms") + value(item, OURS, "flush_ms") + value(item, OURS, "destroy_ms")
}

function target_table(    growth) {
  start_table("Goals.", "What\tGoal\tMeasured\tVerdict")
  if (all_main_measured()) main_targets()
  speed_target("write-list", 5)
  speed_target("read-list", 5)
  speed_target("two-threads", 2)
  if (has("two-threads", OURS, "shared_lines")) {
    at_most("cache lines that both threads write (Microsoft's: " \
            value("two-threads", THEIRS, "shared_lines") ")", "%.0f",
            value("two-threads", OURS, "shared_lines"), 0)
  }
  instruction_target("write", OURS, 230)
  instruction_target("write", "thread-domain", 200, "the same in a thread domain")
  instruction_target("write-list", OURS, 60)
  instruction_target("empty-poll", OURS, 15)
  if ("empty-poll" in measured)
    instruction_target("empty-poll-crowded", OURS, int(value("empty-poll", OURS, "instructions") + 0.5))
  instruction_target("fmr", "extended", 1000)
  doorbell_target("write-list", 32, 2)
  doorbell_target("read-list", 16, 3)
  memory_target("memory-16", "16")
  memory_target("memory-1024", "1,024")
  if ("life-1000" in measured) {
    growth = life_ms("life-10000") / life_ms("life-1000")
    add_target("life of 10,000 QPs over that of 1,000", "%.1fx", growth, "about 10x", growth < 13)
  }
  end_table()
}
