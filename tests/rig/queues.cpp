// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/rig/queues.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "uapi/mana_abi.h"
#include "uapi/mana_proposed.h"

namespace mana::test {
namespace {

template <class Test>
const sim::CommandTrace& newest_command(const Rig& rig, std::string_view name, Test test) {
  const auto& commands = rig.commands();
  const auto found = std::find_if(commands.rbegin(), commands.rend(), [&](const auto& command) {
    return command.error == 0 && command.name.starts_with(name) && test(command);
  });
  if (found == commands.rend()) throw std::logic_error("the rig has traced no such command");
  return *found;
}

const sim::CommandTrace& newest_command(const Rig& rig, std::string_view name) {
  return newest_command(rig, name, [](const sim::CommandTrace&) { return true; });
}

// What an older command lacks reads as zero.
template <class T>
T payload_as(const std::vector<std::byte>& payload) {
  T value{};
  std::memcpy(&value, payload.data(), std::min(payload.size(), sizeof value));
  return value;
}

WorkRing work_ring(uint32_t id, bool is_sq, uint64_t address, uint32_t size_bytes) {
  return {{id, is_sq}, reinterpret_cast<uint8_t*>(address), std::bit_floor(size_bytes)};
}

template <class Command, class Response>
struct CreatedQp {
  explicit CreatedQp(const sim::CommandTrace& trace)
      : command(payload_as<Command>(trace.driver_request)),
        response(payload_as<Response>(trace.driver_response)) {}

  WorkRing ring(unsigned queue, bool is_sq) const {
    return work_ring(response.queue_id[queue], is_sq, command.queue_buf[queue],
                     command.queue_size[queue]);
  }

  Command command;
  Response response;
};

QpRings rc_rings(const sim::CommandTrace& trace) {
  const CreatedQp<uapi::RcQpCommand, uapi::RcQpResponse> qp(trace);
  QpRings rings{
      .send = qp.ring(uapi::kRcRequesterSq, true),
      .responder = qp.ring(uapi::kRcResponderSq, true),
      .read = qp.ring(uapi::kRcRequesterRq, false),
      .recv = qp.ring(uapi::kRcResponderRq, false),
      .mmq = work_ring(qp.response.mmq_id, true, qp.command.mmq_buf, qp.command.mmq_size)};
  if (qp.command.queue_size[uapi::kRcRequesterSq] > rings.send.size_bytes) {
    rings.rollback =
        reinterpret_cast<const gdma::RollbackArea*>(rings.send.base + rings.send.size_bytes);
  }
  return rings;
}

QpRings uc_rings(const sim::CommandTrace& trace) {
  const CreatedQp<uapi::UcQpCommand, uapi::UcQpResponse> qp(trace);
  return {.send = qp.ring(uapi::kUcSq, true),
          .recv = qp.ring(uapi::kUcRq, false),
          .mmq = qp.ring(uapi::kUcMmq, true)};
}

QpRings ud_rings(const sim::CommandTrace& trace) {
  using namespace uapi::proposed;
  const CreatedQp<UdQpCommand, UdQpResponse> qp(trace);
  return {.send = qp.ring(kUdSq, true), .recv = qp.ring(kUdRq, false)};
}

uint32_t cq_id(const sim::CommandTrace& trace) {
  return payload_as<uapi::CqResponse>(trace.driver_response).cqid;
}

CqRing created_cq_ring(const Rig& rig, const sim::CommandTrace& trace) {
  const uint64_t address = payload_as<uapi::CqCommand>(trace.driver_request).buf_addr;
  return {cq_id(trace), reinterpret_cast<gdma::Cqe*>(address),
          static_cast<uint32_t>(rig.pinned_bytes(address) / gdma::kCqeBytes)};
}

}  // namespace

std::vector<uint8_t> WorkRing::bytes(uint32_t start, uint32_t length) const {
  std::vector<uint8_t> copy(length);
  for (uint8_t& byte : copy) byte = base[start++ & (size_bytes - 1)];
  return copy;
}

uint32_t WorkRing::word(uint32_t position) const {
  uint32_t value = 0;
  std::memcpy(&value, base + (position & (size_bytes - 1)), sizeof value);
  return value;
}

QpRings newest_qp_rings(const Rig& rig, ibv_qp_type type) {
  const sim::CommandTrace& trace = newest_command(rig, "create_qp");
  if (type == IBV_QPT_UC) return uc_rings(trace);
  if (type == IBV_QPT_UD) return ud_rings(trace);
  return rc_rings(trace);
}

CqRing newest_cq_ring(const Rig& rig) {
  return created_cq_ring(rig, newest_command(rig, "create_cq"));
}

CqRing cq_ring_with_id(const Rig& rig, uint32_t id) {
  const auto has_id = [&](const sim::CommandTrace& trace) { return cq_id(trace) == id; };
  return created_cq_ring(rig, newest_command(rig, "create_cq", has_id));
}

}  // namespace mana::test
