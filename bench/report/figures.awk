# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Reads the list of workloads, then lines of item, subject, figure and value, for the other scripts
# here. A figure that was taken in several rounds gives its median.

BEGIN { FS = "\t"; THEIRS = "microsoft"; OURS = "legacy" }

NR == FNR { workload[++workloads] = $1; group[$1] = $2; description[$1] = $3; next }

{
  measured[$1] = 1
  key = $1 SUBSEP $2 SUBSEP $3
  for (i = ++samples[key]; i > 1 && sample[key, i - 1] > $4 + 0; i--)
    sample[key, i] = sample[key, i - 1]
  sample[key, i] = $4 + 0
}

function has(item, subject, figure) { return (item, subject, figure) in samples }

function value(item, subject, figure,    key, n) {
  if (!has(item, subject, figure)) return 0
  key = item SUBSEP subject SUBSEP figure
  n = samples[key]
  return (sample[key, int((n + 1) / 2)] + sample[key, int(n / 2) + 1]) / 2
}

# How many times dearer Microsoft's provider is.
function ratio(item, figure) { return value(item, THEIRS, figure) / value(item, OURS, figure) }

function all_main_measured(    i) {
  for (i = 1; i <= workloads; i++)
    if (group[workload[i]] == "main" && !(workload[i] in measured)) return 0
  return 1
}

function mean_ratio(figure,    i, n, sum) {
  for (i = 1; i <= workloads; i++)
    if (group[workload[i]] == "main") { sum += log(ratio(workload[i], figure)); n++ }
  return exp(sum / n)
}
