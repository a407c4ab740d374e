// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RC, UC and UD QPs: the kernel pins the program's rings and hands them to firmware unread.
#include "sim/kernel/verbs/qp.h"
#include "uapi/mana_abi.h"
#include "uapi/mana_proposed.h"

namespace mana::sim::kernel {
namespace {

class QpBuilder {
 public:
  QpBuilder(const Command& command, Transport transport, const ib_uverbs_qp_cap& capacity, Qp& qp)
      : request{.transport = transport,
                .page = command.context().doorbell_page(),
                .pd = qp.pd->number,
                .memory = command.call.caller.memory(),
                .max_send_wr = capacity.max_send_wr,
                .max_recv_wr = capacity.max_recv_wr,
                .max_send_sge = capacity.max_send_sge,
                .max_recv_sge = capacity.max_recv_sge},
        call_(command.call),
        context_(command.context()),
        qp_(qp) {}

  RingBuffer pin(uint64_t address, uint32_t size_bytes) {
    qp_.pins.push_back(context_.pin_ring(call_, address, size_bytes));
    return {address, size_bytes};
  }

  template <class DriverCommand>
  RingBuffer pin(const DriverCommand& from, unsigned queue) {
    return pin(from.queue_buf[queue], from.queue_size[queue]);
  }

  QueueIds create() {
    request.send_cq = rnic_id_of(*qp_.send_cq);
    request.recv_cq = rnic_id_of(*qp_.recv_cq);
    const QueueIds ids = granted(context_.adapter.create_qp(request));
    qp_.number = ids.recv;
    context_.driver.qps[qp_.number] = &qp_;
    qp_.firmware = Undo([&context = context_, number = qp_.number] {
      context.driver.qps.erase(number);
      (void)context.adapter.destroy_qp(number);
    });
    call_.note("qp={:#x}", qp_.number);
    return ids;
  }

  QpRequest request;

 private:
  static uint32_t rnic_id_of(const Cq& cq) {
    if (!cq.rnic_id) refuse(EPROTO, "firmware refused: an Ethernet CQ cannot serve this QP");
    return *cq.rnic_id;
  }

  Call& call_;
  Context& context_;
  Qp& qp_;
};

}  // namespace

void build_rc_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp) {
  using Request = uapi::RcQpCommand;
  using Response = uapi::RcQpResponse;
  const bool extensions = command.context().features.rc_extensions;
  const auto rings = command.payload.request<Request>(
      Request::kBaseBytes, extensions ? sizeof(Request) : Request::kBaseBytes);
  command.payload.check_flags(rings.comp_mask, Request::kFixedWqe | Request::kCreateMmq);

  QpBuilder builder(command, Transport::kRc, capacity, qp);
  builder.request.fixed_wqes = rings.comp_mask & Request::kFixedWqe;
  builder.request.send_ring = builder.pin(rings, uapi::kRcRequesterSq);
  builder.request.responder_ring = builder.pin(rings, uapi::kRcResponderSq);
  builder.request.read_ring = builder.pin(rings, uapi::kRcRequesterRq);
  builder.request.recv_ring = builder.pin(rings, uapi::kRcResponderRq);
  if (rings.comp_mask & Request::kCreateMmq) {
    builder.request.mmq_ring = builder.pin(rings.mmq_buf, rings.mmq_size);
  }
  const QueueIds ids = builder.create();
  command.payload.respond(Response{{ids.send, ids.responder, ids.read, ids.recv}, ids.mmq},
                          extensions ? sizeof(Response) : Response::kBaseBytes);
}

void build_uc_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp) {
  const auto rings = command.payload.request<uapi::UcQpCommand>();
  command.payload.check_flags(rings.comp_mask, 0);
  QpBuilder builder(command, Transport::kUc, capacity, qp);
  builder.request.send_ring = builder.pin(rings, uapi::kUcSq);
  builder.request.recv_ring = builder.pin(rings, uapi::kUcRq);
  builder.request.mmq_ring = builder.pin(rings, uapi::kUcMmq);
  const QueueIds ids = builder.create();
  command.payload.respond(uapi::UcQpResponse{{ids.send, ids.recv, ids.mmq}});
}

// PROPOSED, and in no kernel.
void build_ud_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp) {
  const auto rings = command.payload.request<uapi::proposed::UdQpCommand>();
  command.payload.check_flags(rings.comp_mask, 0);
  QpBuilder builder(command, Transport::kUd, capacity, qp);
  builder.request.send_ring = builder.pin(rings, uapi::proposed::kUdSq);
  builder.request.recv_ring = builder.pin(rings, uapi::proposed::kUdRq);
  const QueueIds ids = builder.create();
  command.payload.respond(uapi::proposed::UdQpResponse{{ids.send, ids.recv}});
}

}  // namespace mana::sim::kernel
