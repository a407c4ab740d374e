# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# librdmacm's example programs.

# rdmacm_case(NAME "SERVER" "CLIENT" "SHARED ARGUMENTS" [OPTIONS word...] [LABELS label...])
function(rdmacm_case name server client shared)
  separate_arguments(server UNIX_COMMAND "${server} ${shared}")
  separate_arguments(client UNIX_COMMAND "${client} ${shared}")
  mana_pair_test(rdmacm.${name} SERVER ${server} CLIENT ${client} OPTIONS --listens cm ${ARGN})
endfunction()

set(rping "\"${CMAKE_CURRENT_SOURCE_DIR}/rping\"")

# rping_case(NAME ADDRESS PINGS "ARGUMENTS" ...). Each ping is one READ and one WRITE by the server,
# whose data the client compares.
function(rping_case name address pings arguments)
  rdmacm_case(${name} "${rping} -s" "${rping} -c" "-V -a ${address} -C ${pings} ${arguments}"
    OPTIONS --needs rping --counter rx_read_requests=${pings} --counter rx_write_requests=${pings}
    ${ARGN})
endfunction()

# rsocket_case(NAME PROGRAM "ARGUMENTS" ...). With -T v, both ends check every byte.
function(rsocket_case name program arguments)
  rdmacm_case(${name} "${program} -b 127.0.0.1" "${program} -s 127.0.0.1"
    "-T v -S 4096 -I 10 -C 100 ${arguments}"
    OPTIONS --expect "^custom +4k +100 +10 " --counter rx_bytes=8192000 ${ARGN})
endfunction()

function(ucmatose_case name arguments)
  rdmacm_case(${name} "ucmatose -b 127.0.0.1" "ucmatose -s 127.0.0.1" "-c 16 -C 100 ${arguments}"
    OPTIONS --expect "^return status 0$" --counter rx_send_requests=3200 ${ARGN})
endfunction()

foreach(profile legacy extended)
  set(on OPTIONS --profile ${profile})
  rping_case(${profile}.rping 127.0.0.1 100 "" ${on})
  rping_case(${profile}.rping.ipv6 ::1 100 "" ${on})
  rping_case(${profile}.rping.own_qp 127.0.0.1 100 "-q" ${on})
  # The last packet of a message takes a second to time out, so these messages are long and few.
  set(lossy ${on} --run --loss=2% --run --reorder=2% --counter responder_oos=1)
  rping_case(${profile}.rping.lossy 127.0.0.1 8 "-S 65535" ${lossy})
  rping_case(${profile}.rping.lossy_and_long 127.0.0.1 100 "-S 4096" ${lossy} LABELS full)

  ucmatose_case(${profile}.ucmatose "" ${on})
  ucmatose_case(${profile}.ucmatose.migrating "-m" ${on})
  rdmacm_case(${profile}.rdma_client rdma_server rdma_client "-s 127.0.0.1"
    ${on} --expect "^rdma_client: end 0$" --counter rx_send_requests=2)

  foreach(program rstream riostream)
    rsocket_case(${profile}.${program} ${program} "" ${on})
    rsocket_case(${profile}.${program}.blocking ${program} "-T b" ${on} LABELS full)
  endforeach()

  # The servers of these two are endless loops, and cmtime sends no data.
  mana_pair_test(rdmacm.${profile}.rcopy
    SERVER rcopy CLIENT ${CMAKE_CURRENT_SOURCE_DIR}/rcopy_and_compare 8000001
    ${on} --listens cm --server-stays --counter rx_bytes=8000001)
  rdmacm_case(${profile}.cmtime "cmtime -b 127.0.0.1" "cmtime -s 127.0.0.1" "-c 500"
    ${on} --server-stays --counter rx_packets=0 --expect "^connect +: +[0-9.]+ ")
endforeach()

# The second port has these addresses without any on the host.
set(on OPTIONS --profile extended)
rping_case(port1 127.0.0.1 100 "" ${on} --counter 1:rx_write_requests=100)
rping_case(port2 127.0.0.2 100 "" ${on} --counter 2:rx_write_requests=100)
rping_case(port2.ipv6 fe80::4d:41ff:fe4e:4102%lo 100 "" ${on} --counter 2:rx_write_requests=100)
rdmacm_case(port1_to_port2 "${rping} -s" "${rping} -c -I 127.0.0.1" "-V -a 127.0.0.2 -C 100"
  ${on} --needs rping --counter 1:rx_write_requests=100 --counter 2:rx_send_requests=200)
rping_case(host_address 192.0.2.1 100 "" OPTIONS --address 192.0.2.1)

rdmacm_case(proposed.udaddy "udaddy -b 127.0.0.1" "udaddy -s 127.0.0.1" "-C 10"
  OPTIONS --profile proposed --expect "^return status 0$" --counter rx_packets=20)

# Microsoft's provider at one end or both, for the programs that it can run.
set(microsoft OPTIONS --server microsoft --client microsoft LABELS full)
rping_case(microsoft.rping 127.0.0.1 100 "" ${microsoft})
ucmatose_case(microsoft.ucmatose "" ${microsoft})
rping_case(microsoft_serves_ours.rping 127.0.0.1 100 "" OPTIONS --server microsoft LABELS full)
rping_case(ours_serves_microsoft.rping 127.0.0.1 100 "" OPTIONS --client microsoft LABELS full)
