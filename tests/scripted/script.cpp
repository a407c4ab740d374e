// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/scripted/script.h"

#include <fmt/format.h>

#include "gdma/doorbell.h"

namespace mana::test {
namespace {

void append_item(std::string& list, const std::string& item) {
  list += (list.empty() ? "" : ", ") + item;
}

Pd make_fmr_pd(const Device& device) {
  return Pd(checked(manadv_alloc_fmr_pd(device.context()), "manadv_alloc_fmr_pd"));
}

std::string status_word(ibv_wc_status status) {
  if (status == IBV_WC_SUCCESS) return "ok";
  if (status == IBV_WC_WR_FLUSH_ERR) return "flushed";
  return ibv_wc_status_str(status);
}

std::string describe_doorbell(const Doorbell& bell) {
  using namespace gdma::doorbell;
  const auto low = static_cast<uint32_t>(bell.value);
  const auto high = static_cast<uint32_t>(bell.value >> 32);
  const uint32_t role = QueueId::get(low) & gdma::kQueueRoleMask;
  const std::string count = WqeCount::get(low) ? fmt::format("+{}", WqeCount::get(low)) : "";
  switch (bell.offset) {
    case kSendQueue:
      return fmt::format("{} {}{}", role == gdma::kRequesterSq ? "SQ" : "MMQ", high, count);
    case kRecvQueue:
      return fmt::format("{} {}{}", role == gdma::kResponderRq ? "RQ" : "READ", high, count);
    case kPsnArm:
      return fmt::format("arm {}", high);
    case kCompletionQueue:
      return fmt::format("CQ {} at {}", CqArm::get(high) ? "armed" : "disarmed",
                         CqIndex::get(high));
    default:
      return fmt::format("a store at {:#x}", bell.offset);
  }
}

}  // namespace

RigOptions played(Format format) {
  const bool extended = format == Format::kExtended;
  return {.profile = extended ? sim::Profile::kExtended : sim::Profile::kLegacy,
          .doorbells = Doorbells::kRecorded,
          .extended_format = extended,
          .trace = true};
}

RigOptions played(sim::Profile profile) {
  return {.profile = profile, .doorbells = Doorbells::kRecorded, .trace = true};
}

RigOptions unheard(Format format) {
  RigOptions options = played(format);
  options.doorbells = Doorbells::kIgnored;
  return options;
}

Sges packets(uint32_t count) {
  return {{0x7f00'0000'1000, count * kMtuBytes, 0x1100}};
}

Send signaled(uint64_t id, uint32_t packet_count) {
  return wr::send(id, packets(packet_count));
}

Send silent(uint64_t id, uint32_t packet_count) {
  return signaled(id, packet_count).unsignaled();
}

Recv receive(uint64_t id) {
  return wr::recv(id, packets(1));
}

Send invalidation(uint64_t id) {
  return wr::local_inv(id, 0x3301);
}

std::string describe(const std::vector<ibv_wc>& completions) {
  std::string text;
  for (const ibv_wc& wc : completions)
    append_item(text, fmt::format("{} {}", wc.wr_id, status_word(wc.status)));
  return text;
}

std::string drain(const Cq& cq, size_t array_size) {
  std::string text;
  for (std::string part; !(part = describe(cq.poll(array_size))).empty();) append_item(text, part);
  return text;
}

PlayedCq::PlayedCq(const Rig& rig, const Device& device, ibv_cq* cq)
    : Cq(device, cq), ring(newest_cq_ring(rig)) {}

PlayedQp::PlayedQp(const Rig& rig, const Device& device, ibv_pd* pd, PlayedCq& send_cq,
                   PlayedCq& recv_cq, const QpOptions& options)
    : Qp(device, pd, send_cq, recv_cq, options),
      rings(newest_qp_rings(rig, options.type)),
      send_ring_(&send_cq.ring),
      recv_ring_(&recv_cq.ring) {}

void PlayedQp::acknowledge(uint32_t psn) const {
  send_ring_->push(cqe::psn_progress(rings.read.name, psn));
}

void PlayedQp::finish_mmq(uint32_t fsn) const {
  send_ring_->push(cqe::fsn_progress(rings.mmq.name, fsn));
}

void PlayedQp::deliver(uint32_t wqe_start_bytes, uint32_t length) const {
  recv_ring_->push(cqe::received(rings.recv.name, wqe_start_bytes, length));
}

void PlayedQp::fail_send(VendorError code, uint32_t psn) const {
  send_ring_->push(cqe::error(rings.read.base ? rings.read.name : rings.send.name, code, psn));
}

void PlayedQp::fail_mmq(VendorError code, uint32_t fsn) const {
  send_ring_->push(cqe::error(rings.mmq.name, code, fsn));
}

void PlayedQp::fail_recv(VendorError code) const {
  recv_ring_->push(cqe::error(rings.recv.name, code));
}

std::vector<uint8_t> PlayedQp::ring_contents() const {
  std::vector<uint8_t> contents;
  const size_t rollback_bytes = rings.rollback ? sizeof *rings.rollback : 0;
  contents.assign(rings.send.base, rings.send.base + rings.send.size_bytes + rollback_bytes);
  for (const WorkRing& ring : {rings.read, rings.recv, rings.mmq})
    contents.insert(contents.end(), ring.base, ring.base + ring.size_bytes);
  return contents;
}

Script::Script(Format format, const QpOptions& options, uint32_t first_psn)
    : Script(played(format), options, first_psn) {}

Script::Script(const RigOptions& rig_options, const QpOptions& options, uint32_t first_psn)
    : rig(rig_options),
      device(rig.open()),
      pd(rig_options.profile == sim::Profile::kProposed ? make_fmr_pd(device) : make_pd(device)),
      channel(make_channel(device)),
      cq(add_cq(static_cast<int>(options.send_depth + options.recv_depth))),
      qp(connect(add_qp(cq, cq, options), first_psn)) {}

PlayedCq& Script::add_cq(int depth) {
  return cqs_.emplace_back(rig, device,
                           ibv_create_cq(device.context(), depth, nullptr, channel.get(), 0));
}

PlayedQp& Script::add_qp(PlayedCq& send_cq, PlayedCq& recv_cq, const QpOptions& options) {
  return qps_.emplace_back(rig, device, pd.get(), send_cq, recv_cq, options);
}

PlayedQp& Script::connect(PlayedQp& unconnected, uint32_t first_psn) {
  unconnected.connect_to(unconnected.address(), {.psn = first_psn});
  rig.take_doorbells();
  return unconnected;
}

std::string Script::doorbells() {
  std::string text;
  for (const Doorbell& bell : rig.take_doorbells()) append_item(text, describe_doorbell(bell));
  return text;
}

FmrScript::FmrScript(const QpOptions& options)
    : Script(played(sim::Profile::kProposed), options), page_(pd.get(), kPageBytes) {
  constexpr uint32_t kFmrs = 4;
  PlayedCq& other_cq = add_cq();
  const PlayedQp& other_qp = connect(add_qp(other_cq, other_cq));
  const manadv_fmr_range range{page_.mr(), page_.data(), kPageBytes};
  for (uint32_t fsn = 1; fsn <= kFmrs; ++fsn) {
    manadv_fmr* fmr = fmrs_.emplace_back(checked(manadv_alloc_fmr(pd.get(), 1), "an FMR")).get();
    check(manadv_map_fmr(fmr, &range, 1, 0, 0), "manadv_map_fmr");
    other_qp.post(registration(1, fmr));
    other_qp.finish_mmq(fsn);
    EXPECT_EQ(other_cq.take(), "1 ok");
  }
  rig.take_doorbells();
}

Send registration(uint64_t id, manadv_fmr* fmr) {
  Send send{{.wr_id = id, .send_flags = IBV_SEND_SIGNALED}};
  manadv_set_reg_fmr_wr(&send.wr, fmr);
  return send;
}

std::string read_bell(Format format, uint32_t position, uint32_t count) {
  return fmt::format("READ {}{}", position,
                     format == Format::kLegacy ? fmt::format("+{}", count) : "");
}

void PrintTo(Format format, std::ostream* out) {
  *out << (format == Format::kLegacy ? "legacy" : "extended");
}

}  // namespace mana::test
