# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Reads the arm64 provider's disassembly. A doorbell must be `dmb oshst`, one 64-bit store and
# `dsb st`, and polling must order a CQE's body after its owner bits with `dmb oshld`.

function fault(text) {
  print text
  failed = 1
}

/^[0-9a-f]+ <.*>:$/ {
  function_name = $0
  ringing = 0
}

$2 == "dmb" && $3 == "oshst" {
  ringing = 1
  stores = whole_stores = 0
}

ringing && $2 ~ /^st/ && $0 !~ /\[(sp|x29)/ {
  ++stores
  whole_stores += $2 == "str" && $3 ~ /^x/
}

$2 == "dsb" && $3 == "st" {
  if (!ringing) fault("no barrier before the doorbell at " $1 " in " function_name)
  else if (stores != 1 || whole_stores != 1) fault("the doorbell at " $1 " is not one 64-bit store")
  ++doorbells
  sends += function_name ~ /SendQueue|post_send/
  receives += function_name ~ /RecvQueue|post_recv/
  ringing = 0
}

$2 == "dmb" && $3 == "oshld" {
  polls += function_name ~ /CompletionQueue|poll/
}

END {
  if (!sends) fault("no doorbell was found where sends are posted")
  if (!receives) fault("no doorbell was found where receives are posted")
  if (!polls) fault("no read barrier was found where CQs are polled")
  print doorbells + 0 " doorbells, and " polls + 0 " read barriers in polling"
  exit failed
}
