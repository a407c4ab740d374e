// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/datagram_queues.h"

#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/kernel/log.h"

namespace mana::datagram {
namespace {

// One flooded socket must not keep the thread from the others, or from events.
constexpr int kMostDatagramsPerTurn = 64;

}  // namespace

Queues::Queues(const Config& config, const Socket& socket)
    : context_(config.context),
      socket_(socket),
      cap_(config.cap),
      signal_all_(config.signal_all),
      send_memory_(config.regions, gather_lock_),
      sent_(config.send_cq, cap_.max_send_wr),
      recv_memory_(config.regions, recv_lock_),
      received_(config.recv_cq, cap_.max_recv_wr),
      recv_mask_(std::bit_ceil(cap_.max_recv_wr) - 1),
      receives_(make_zeroed_array<Receive>(recv_mask_ + 1)),
      recv_sges_(make_zeroed_array<ibv_sge>(size_t{recv_mask_ + 1} * cap_.max_recv_sge)),
      gids_(config.context) {}

bool Queues::allocated() const {
  return sent_.allocated() && received_.allocated() && receives_ && recv_sges_;
}

void Queues::change(Settings settings) {
  const Guard guard(recv_lock_);
  if (state() != IBV_QPS_ERR) settings_.store(settings, std::memory_order_release);
  if (state() == IBV_QPS_ERR) flush_receives();
}

void Queues::reset() {
  const Guard send_guard(send_mutex_);
  {
    const Guard guard(recv_lock_);
    settings_.store({}, std::memory_order_release);
    receives_posted_ = received_.finished();
  }
  sent_.drop_all();
  received_.drop_all();
}

// No send is ever outstanding, so only receives are left to flush.
void Queues::fail() {
  const Guard guard(recv_lock_);
  stop();
  flush_receives();
}

void Queues::stop() {
  Settings failed = settings();
  if (failed.state == IBV_QPS_RESET) return;
  failed.state = IBV_QPS_ERR;
  settings_.store(failed, std::memory_order_release);
}

int Queues::post(ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  const Guard guard(send_mutex_);
  for (; wr; wr = wr->next) {
    int error = check(*wr);
    if (!error) error = check_room(0);
    if (error) {
      *bad_wr = wr;
      return error;
    }
    run(*wr);
  }
  return 0;
}

int Queues::check_room(uint32_t ahead) const {
  if (const ibv_qp_state now = state(); now != IBV_QPS_RTS && now != IBV_QPS_ERR) return EINVAL;
  return sent_.finished() - sent_.retired() + ahead < cap_.max_send_wr ? 0 : ENOMEM;
}

int Queues::check(const ibv_send_wr& wr) const {
  const uint32_t opcode = integer_of(wr.opcode);
  if ((opcode != IBV_WR_SEND && opcode != IBV_WR_SEND_WITH_IMM) || !wr.wr.ud.ah ||
      uint32_t(wr.num_sge) > cap_.max_send_sge) {
    return EINVAL;
  }
  const uint64_t length = total_length(SgeList(wr.sg_list, wr.num_sge));
  const bool too_long_inline = (wr.send_flags & IBV_SEND_INLINE) && length > cap_.max_inline_data;
  return too_long_inline || length > settings().mtu_bytes ? EINVAL : 0;
}

void Queues::run(const ibv_send_wr& wr) {
  const kernel::Uncancellable uncancellable;
  const Settings now = settings();
  const ibv_wc_status status = now.state == IBV_QPS_RTS ? transmit(wr, now) : IBV_WC_WR_FLUSH_ERR;
  // Whoever polls the error must find the QP in ERR.
  if (status == IBV_WC_LOC_PROT_ERR) fail();
  if (status == IBV_WC_SUCCESS && !signal_all_ && !(wr.send_flags & IBV_SEND_SIGNALED)) {
    return sent_.finish_silently();
  }
  sent_.finish(
      {.wr_id = wr.wr_id, .status = status, .opcode = IBV_WC_SEND, .qp_num = socket_.qp_num()});
}

ibv_wc_status Queues::gather(const ibv_send_wr& wr, std::byte* to) {
  const SgeList sges(wr.sg_list, wr.num_sge);
  if (wr.send_flags & IBV_SEND_INLINE) {
    for (const ibv_sge& sge : sges) {
      to = std::copy_n(reinterpret_cast<const std::byte*>(sge.addr), sge.length, to);
    }
    return IBV_WC_SUCCESS;
  }
  const Guard guard(gather_lock_);
  return send_memory_.gather(sges, to);
}

// UD promises no delivery, so a datagram that cannot leave is merely lost.
ibv_wc_status Queues::transmit(const ibv_send_wr& wr, Settings now) {
  std::array<std::byte, kHeaderBytes + kMaxPayloadBytes> buffer;
  if (const ibv_wc_status status = gather(wr, &buffer[kHeaderBytes])) return status;

  const auto& [ah, remote_qp, qkey] = wr.wr.ud;
  const Route& route = static_cast<const Destination*>(ah)->route;
  const uint32_t dest_qp = remote_qp & 0xff'ffff;
  const std::optional<uint16_t> port = port_of(dest_qp);
  if (!port) {
    kernel::refuse(context_, 0, "lost a datagram for QP %u, which is not in software", dest_qp);
    return IBV_WC_SUCCESS;
  }
  Header header{.dest_qp = dest_qp,
                .source_qp = socket_.qp_num(),
                .qkey = qkey & kOwnQkey ? now.qkey : qkey,
                .traffic_class = route.traffic_class};
  if (wr.opcode == IBV_WR_SEND_WITH_IMM) header.immediate = wr.imm_data;
  write_header(header, std::span(buffer).first<kHeaderBytes>());
  const size_t size_bytes = kHeaderBytes + total_length(SgeList(wr.sg_list, wr.num_sge));
  kernel::checked(context_, socket_.send(route, *port, std::span(buffer).first(size_bytes)),
                  "send a datagram");
  return IBV_WC_SUCCESS;
}

int Queues::post(ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const Guard guard(recv_lock_);
  int error = 0;
  while (wr && !(error = push(*wr))) wr = wr->next;
  if (error) *bad_wr = wr;
  if (state() == IBV_QPS_ERR) flush_receives();
  return error;
}

int Queues::push(const ibv_recv_wr& wr) {
  if (uint32_t(wr.num_sge) > cap_.max_recv_sge || state() == IBV_QPS_RESET) return EINVAL;
  if (receives_posted_ - received_.retired() == cap_.max_recv_wr) return ENOMEM;
  const uint32_t slot = receives_posted_++ & recv_mask_;
  receives_[slot] = {wr.wr_id, uint32_t(wr.num_sge)};
  std::copy_n(wr.sg_list, wr.num_sge, sges_of(slot));
  return 0;
}

void Queues::flush_receives() {
  while (received_.finished() != receives_posted_) {
    received_.finish({.wr_id = receives_[received_.finished() & recv_mask_].wr_id,
                      .status = IBV_WC_WR_FLUSH_ERR,
                      .opcode = IBV_WC_RECV,
                      .qp_num = socket_.qp_num()});
  }
}

bool Queues::is_for_us(const Header& header, size_t payload_bytes) const {
  const Settings now = settings();
  return (now.state == IBV_QPS_RTR || now.state == IBV_QPS_RTS) &&
         header.dest_qp == socket_.qp_num() && header.qkey == now.qkey &&
         payload_bytes <= now.mtu_bytes;
}

// A datagram is read so that its header ends where the GRH will, which then takes its place.
void Queues::read_socket() {
  std::array<std::byte, sizeof(Grh) + kMaxPayloadBytes> buffer;
  const auto room = std::span(buffer).subspan(sizeof(Grh) - kHeaderBytes);
  for (int turn = 0; turn < kMostDatagramsPerTurn; ++turn) {
    const std::optional<Socket::Arrival> arrival = socket_.receive(room);
    if (!arrival) return;
    if (arrival->size_bytes > room.size()) continue;
    const auto header = parse(room.first(arrival->size_bytes), arrival->source_port);
    const size_t payload_bytes = arrival->size_bytes - kHeaderBytes;
    if (!header || !is_for_us(*header, payload_bytes) ||
        !gids_.port_has(settings().port, arrival->destination)) {
      continue;
    }
    const Route route{.source = arrival->source,
                      .destination = arrival->destination,
                      .traffic_class = header->traffic_class};
    std::ranges::copy(grh_of(route, payload_bytes), buffer.begin());
    const Guard guard(recv_lock_);
    // The QP may have changed since the look that spared a stranger's datagram the lock.
    if (!is_for_us(*header, payload_bytes) || received_.finished() == receives_posted_) continue;
    deliver(*header, is_ipv4(route.source), std::span(buffer).first(sizeof(Grh) + payload_bytes));
  }
}

void Queues::deliver(const Header& header, bool ipv4, std::span<const std::byte> message) {
  const uint32_t slot = received_.finished() & recv_mask_;
  ibv_wc wc{.wr_id = receives_[slot].wr_id,
            .status = recv_memory_.scatter(message, {sges_of(slot), receives_[slot].sge_count}),
            .opcode = IBV_WC_RECV,
            .qp_num = socket_.qp_num()};
  if (wc.status != IBV_WC_SUCCESS) {
    stop();
    received_.finish(wc);
    return flush_receives();
  }
  wc.byte_len = message.size();
  wc.imm_data = header.immediate.value_or(0);
  wc.src_qp = header.source_qp;
  wc.wc_flags = IBV_WC_GRH | (header.immediate ? IBV_WC_WITH_IMM : 0);
  wc.sl = ipv4 ? kIpv4ServiceLevel : 0;
  received_.finish(wc);
}

}  // namespace mana::datagram
