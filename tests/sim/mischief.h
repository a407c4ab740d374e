// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What a broken program might do to the daemon and to other programs. Each returns what it saw,
// and leaves its descriptors open for as long as the process lives.
#pragma once

#include <string>

#include "tests/sim/loopback.h"

namespace mana::test {

std::string send_random_calls(Loopback& loop);
std::string babble_on_control_socket(Loopback& loop);
std::string shut_sockets_down(Loopback& loop);
std::string ring_every_queue(Loopback& loop);
// Reads an address and a key, of another program's memory, from the variable FOREIGN_MEMORY.
std::string use_foreign_key(Loopback& loop);

}  // namespace mana::test
