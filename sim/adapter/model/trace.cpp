// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/trace.h"

#include <fmt/format.h>

#include "gdma/doorbell.h"

namespace mana::sim {
namespace {

std::string describe_flags(WqeView wqe) {
  std::string text;
  if (wqe.signaled()) text += " signaled";
  if (gdma::send_request::Solicited::get(wqe.request())) text += " solicited";
  if (gdma::wqe_header::Fence::get(wqe.header())) text += " fence";
  if (gdma::wqe_header::FenceExtended::get(wqe.header())) text += " fence-extended";
  if (gdma::send_request::Fence::get(wqe.request())) text += " oob-fence";
  return text;
}

std::string describe_operands(WqeView wqe) {
  namespace oob = gdma::send_oob;
  const WqeType type = wqe.type();
  if (type == WqeType::kUdSend || type == WqeType::kUdSendImm) {
    std::string text =
        fmt::format(" dest-qp={:#x} qkey={:#x}", wqe.serial(oob::kSsn), wqe.word(oob::kOperand));
    if (type == WqeType::kUdSendImm) text += fmt::format(" imm={:#x}", wqe.word(oob::kUdImmediate));
    return text;
  }
  std::string text = fmt::format(" ssn={}", wqe.serial(oob::kSsn));
  if (is_rdma(type)) {
    text += fmt::format(" remote={:#x} rkey={:#x} length={}", wqe.remote_address(),
                        wqe.word(oob::kRkey), wqe.word(oob::kLength));
  }
  if (type == WqeType::kSendImm) text += fmt::format(" imm={:#x}", wqe.word(oob::kOperand));
  if (type == WqeType::kWriteImm) text += fmt::format(" imm={:#x}", wqe.word(oob::kExtension));
  if (type == WqeType::kSendInv) text += fmt::format(" invalidate={:#x}", wqe.word(oob::kOperand));
  return text;
}

std::string describe_cqe_body(const gdma::Cqe& cqe) {
  const uint32_t serial = gdma::cqe_serial::Value::get(cqe.serial);
  const auto received = [&](std::string_view name, std::string_view operand = {}) {
    std::string text = fmt::format("{} length={} wqe={:#x}", name, cqe.detail, cqe.wqe_start_bytes);
    if (!operand.empty()) text += fmt::format(" {}={:#x}", operand, cqe.operand);
    return text;
  };
  switch (gdma::cqe_header::Type::get(cqe.header)) {
    case gdma::CqeType::kDatagram:
      if (!gdma::cqe_trailer::IsSq::get(cqe.trailer)) return received("RECV_UD");
      return fmt::format("SENT wqe={:#x}",
                         gdma::cqe_sent::WqeStartUnits::get(cqe.detail) * gdma::kUnitBytes);
    case gdma::CqeType::kDatagramImm:
      return received("RECV_UD_IMM", "imm");
    case gdma::CqeType::kSend:
      return received("RECV");
    case gdma::CqeType::kSendImm:
      return received("RECV_IMM", "imm");
    case gdma::CqeType::kSendInv:
      return received("RECV_INV", "invalidated");
    case gdma::CqeType::kWriteImm:
      return received("RECV_WRITE_IMM", "imm");
    case gdma::CqeType::kPsnProgress:
      return fmt::format("PSN_PROGRESS psn={:#x} msn={}", serial,
                         gdma::cqe_progress::Msn::get(cqe.detail));
    case gdma::CqeType::kFsnProgress:
      return fmt::format("FSN_PROGRESS fsn={}", serial);
    case gdma::CqeType::kError:
      return fmt::format("ERROR code={:#x} syndrome={:#x} serial={:#x}",
                         gdma::cqe_header::VendorError::get(cqe.header),
                         gdma::cqe_progress::Syndrome::get(cqe.detail), serial);
    default:
      return "NOP";
  }
}

}  // namespace

std::string_view to_string(WqeType type) {
  // clang-format off
  switch (type) {
    case WqeType::kUdSend:    return "UD_SEND";
    case WqeType::kUdSendImm: return "UD_SEND_IMM";
    case WqeType::kSend:      return "SEND";
    case WqeType::kSendImm:   return "SEND_IMM";
    case WqeType::kSendInv:   return "SEND_INV";
    case WqeType::kWrite:     return "WRITE";
    case WqeType::kWriteImm:  return "WRITE_IMM";
    case WqeType::kRead:      return "READ";
    case WqeType::kRegMr:     return "REG_MR";
    case WqeType::kLocalInv:  return "LOCAL_INV";
  }
  // clang-format on
  return "UNKNOWN";
}

std::string describe_doorbell(uint32_t offset, uint64_t value) {
  namespace doorbell = gdma::doorbell;
  const auto low = static_cast<uint32_t>(value);
  const auto high = static_cast<uint32_t>(value >> 32);
  const uint32_t id = doorbell::QueueId::get(low);
  switch (offset) {
    case doorbell::kSendQueue:
      return fmt::format("doorbell sq={:#x} head={:#x}", id, high);
    case doorbell::kRecvQueue:
      return fmt::format("doorbell rq={:#x} head={:#x} count={}", id, high,
                         doorbell::WqeCount::get(low));
    case doorbell::kPsnArm:
      return fmt::format("doorbell rq={:#x} arm psn={:#x}", id, high);
    case doorbell::kCompletionQueue:
      return fmt::format("doorbell cq={:#x} {} index={:#x}", id,
                         doorbell::CqArm::get(high) ? "arm" : "disarm",
                         doorbell::CqIndex::get(high));
    default:
      return fmt::format("doorbell offset={:#x} value={:#x}", offset, value);
  }
}

std::string describe_cqe(const gdma::Cqe& cqe) {
  return fmt::format("{}={:#x} {}", gdma::cqe_trailer::IsSq::get(cqe.trailer) ? "sq" : "rq",
                     gdma::cqe_trailer::QueueId::get(cqe.trailer), describe_cqe_body(cqe));
}

std::string describe_sges(WqeView wqe) {
  std::string text;
  for (const Sge& sge : wqe.sges()) {
    if (sge.length == 0) continue;
    text += fmt::format(" [{:#x} +{} key={:#x}]", sge.address, sge.length, sge.key);
  }
  return text;
}

std::string describe_send_wqe(WqeView wqe) {
  return fmt::format("{} psn={:#x}{}{}{}", to_string(wqe.type()), wqe.own_serial(),
                     describe_operands(wqe), describe_flags(wqe), describe_sges(wqe));
}

std::string describe_mmq_wqe(WqeView wqe) {
  return fmt::format("{} fsn={} key={:#x} next-psn={:#x}{}{}", to_string(wqe.type()),
                     wqe.own_serial(), wqe.word(gdma::send_oob::kOperand),
                     wqe.serial(gdma::send_oob::kOtherSerial), describe_flags(wqe),
                     describe_sges(wqe));
}

}  // namespace mana::sim
