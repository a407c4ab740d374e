# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# An SVG bar chart of the main workloads' times.

function label(x, y, anchor, text) {
  printf "<text x='%d' y='%d' text-anchor='%s'>%s</text>\n", x, y, anchor, text
}

function bar(x, y, width, colour, text) {
  printf "<rect x='%d' y='%d' width='%.1f' height='14' fill='%s'/>\n", x, y, width, colour
  label(x + width + 6, y + 12, "start", text)
}

END {
  WIDTH = 800; LEFT = 260; LONGEST_BAR = 440; ROW = 42; THEIR_COLOUR = "#9aa0a6"; OUR_COLOUR = "#1a73e8"
  for (i = 1; i <= workloads; i++) {
    if (group[workload[i]] != "main") continue
    shown[++rows] = workload[i]
    if (value(workload[i], THEIRS, "ns") > longest) longest = value(workload[i], THEIRS, "ns")
  }
  printf "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d'", WIDTH, ROW * (rows + 1)
  print " font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>"
  label(LEFT - 10, 24, "end", "Nanoseconds of CPU per operation")
  bar(LEFT, 12, 14, THEIR_COLOUR, "Microsoft's provider")
  bar(LEFT + 180, 12, 14, OUR_COLOUR, "libmana")
  for (i = 1; i <= rows; i++) {
    theirs = value(shown[i], THEIRS, "ns")
    ours = value(shown[i], OURS, "ns")
    label(LEFT - 10, ROW * i + 19, "end", description[shown[i]])
    bar(LEFT, ROW * i, LONGEST_BAR * theirs / longest, THEIR_COLOUR, sprintf("%.1f", theirs))
    bar(LEFT, ROW * i + 16, LONGEST_BAR * ours / longest, OUR_COLOUR,
        sprintf("%.1f (%.1fx as fast)", ours, theirs / ours))
  }
  print "</svg>"
}
