// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/print.h"

#include <endian.h>
#include <fmt/format.h>

#include <array>
#include <cstring>
#include <ostream>

namespace mana::test {
namespace {

std::string opcode_name(ibv_wc_opcode opcode) {
  switch (opcode) {
    case IBV_WC_SEND:
      return "SEND";
    case IBV_WC_RDMA_WRITE:
      return "RDMA_WRITE";
    case IBV_WC_RDMA_READ:
      return "RDMA_READ";
    case IBV_WC_LOCAL_INV:
      return "LOCAL_INV";
    case IBV_WC_RECV:
      return "RECV";
    case IBV_WC_RECV_RDMA_WITH_IMM:
      return "RECV_RDMA_WITH_IMM";
    default:
      return fmt::format("opcode {}", static_cast<int>(opcode));
  }
}

}  // namespace

std::string errno_name(int error) {
  return fmt::format("{} ({})", error, std::strerror(error));
}

std::string to_string(const ibv_wc& wc) {
  std::string text = fmt::format("{{wr_id {} of QP {}: ", wc.wr_id, wc.qp_num);
  if (wc.status != IBV_WC_SUCCESS)
    return text + fmt::format("{}, vendor {:#x}}}", ibv_wc_status_str(wc.status), wc.vendor_err);
  text += fmt::format("{}, {} bytes", opcode_name(wc.opcode), wc.byte_len);
  if (wc.wc_flags & IBV_WC_WITH_IMM) text += fmt::format(", immediate {:#x}", be32toh(wc.imm_data));
  if (wc.wc_flags & IBV_WC_WITH_INV)
    text += fmt::format(", invalidated {:#x}", wc.invalidated_rkey);
  return text + "}";
}

std::string to_string(ibv_wr_opcode opcode) {
  static constexpr std::array kNames{"WRITE",   "WRITE_WITH_IMM", "SEND",          "SEND_WITH_IMM",
                                     "READ",    "CMP_AND_SWP",    "FETCH_AND_ADD", "LOCAL_INV",
                                     "BIND_MW", "SEND_WITH_INV"};
  return opcode < kNames.size() ? kNames[opcode]
                                : fmt::format("opcode {}", static_cast<int>(opcode));
}

}  // namespace mana::test

std::ostream& operator<<(std::ostream& out, const ibv_wc& wc) {
  return out << mana::test::to_string(wc);
}

std::ostream& operator<<(std::ostream& out, ibv_wc_status status) {
  return out << ibv_wc_status_str(status);
}

std::ostream& operator<<(std::ostream& out, ibv_wc_opcode opcode) {
  return out << mana::test::opcode_name(opcode);
}

std::ostream& operator<<(std::ostream& out, ibv_qp_state state) {
  static constexpr std::array kNames{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return out << (state < kNames.size() ? kNames[state] : "an unknown state");
}

std::ostream& operator<<(std::ostream& out, ibv_event_type type) {
  return out << ibv_event_type_str(type);
}
