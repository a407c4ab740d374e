// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Verbs values in words, for the message of a failed test.
#pragma once

#include <infiniband/verbs.h>

#include <iosfwd>
#include <string>

namespace mana::test {

std::string errno_name(int error);
std::string to_string(const ibv_wc& wc);
std::string to_string(ibv_wr_opcode opcode);

}  // namespace mana::test

// In the namespace of their types, where GoogleTest looks.
std::ostream& operator<<(std::ostream& out, const ibv_wc& wc);
std::ostream& operator<<(std::ostream& out, ibv_wc_status status);
std::ostream& operator<<(std::ostream& out, ibv_wc_opcode opcode);
std::ostream& operator<<(std::ostream& out, ibv_qp_state state);
std::ostream& operator<<(std::ostream& out, ibv_event_type type);
