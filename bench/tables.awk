# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Turns the measurements of scripts/bench into Markdown tables. A line holds a description and four
# fields for each subject: either all four subjects, or only the extended format.

function ns(subject) { return $(4 * subject + 2) }
function instructions(subject) { return $(4 * subject + 3) }
function harness(subject) { return $(4 * subject + 4) }
function doorbells(subject) { return $(4 * subject + 5) }
function cost(subject) { return sprintf("%5.1f ns, %4.0f", ns(subject), instructions(subject)) }

BEGIN {
  FS = "\t"
  THEIRS = 0; OURS = 1; EXTENDED = 2; THREAD_DOMAIN = 3
  COMPARISON = "| %-34s | %13s | %6s | %13s | %6s | %11s | %7s |\n"
  VARIANTS = "| %-40s | %14s | %14s | %14s |\n"
}

NF == 5 { variants = variants sprintf(VARIANTS, $1, "", cost(0), "") }

NF > 5 {
  speedup = ns(THEIRS) / ns(OURS)
  saving = instructions(THEIRS) / instructions(OURS)
  log_speedup += log(speedup)
  log_saving += log(saving)
  rows++
  comparison = comparison sprintf(COMPARISON, $1,
    sprintf("%5.1f / %5.1f", ns(THEIRS), ns(OURS)), sprintf("%.2fx", speedup),
    sprintf("%5.0f / %5.0f", instructions(THEIRS), instructions(OURS)), sprintf("%.2fx", saving),
    sprintf("%.2f / %.2f", doorbells(THEIRS), doorbells(OURS)), sprintf("%.0f", harness(OURS)))
  variants = variants sprintf(VARIANTS, $1, cost(OURS), cost(EXTENDED), cost(THREAD_DOMAIN))
}

function rule(format,    line) {
  line = sprintf(format, "", "", "", "", "", "", "")
  gsub(/ /, "-", line)
  printf "%s", line
}

END {
  if (rows) {
    print "\nPer operation, Microsoft's / ours. Times include the harness; instructions do not.\n"
    printf COMPARISON, "Workload", "Nanoseconds", "Ratio", "Instructions", "Ratio", "Doorbells",
      "Harness"
    rule(COMPARISON)
    printf "%s", comparison
    printf COMPARISON, "geometric mean", "", sprintf("%.2fx", exp(log_speedup / rows)), "",
      sprintf("%.2fx", exp(log_saving / rows)), "", ""
  }
  print "\nOurs by format and interface: time and instructions per operation.\n"
  printf VARIANTS, "Workload", "Legacy", "Extended", "Thread domain"
  rule(VARIANTS)
  printf "%s", variants
}
