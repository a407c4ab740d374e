// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// UD, which is the adapter's or else libmana's own over UDP. Each check says which it tried.
#include <arpa/inet.h>
#include <fmt/format.h>

#include "providers/mana/soft/datagram_format.h"
#include "tools/mana-check/checks/catalogue.h"

namespace mana::check {
namespace {

constexpr uint32_t kGrhBytes = sizeof(ibv_grh);

void open_datagram_qp(Side& side, uint32_t depth = Shape{}.depth) {
  side.open({.type = IBV_QPT_UD, .depth = depth});
  const bool over_udp = side.provider().is_ud_over_udp(*side.qp());
  if (side.meet({over_udp})[0] != uint64_t{over_udp}) {
    throw Skipped("one side has the adapter's UD and the other has UD over UDP, which do not mix");
  }
  side.note = over_udp ? "in software, over UDP" : "on the adapter";
}

// The receive is the one at offset 0.
ibv_wc expect_datagram(const Side& side, Extent message) {
  ibv_wc completion{};
  try {
    completion = side.expect(side.recv_cq(), 0);
  } catch (const TimedOut& failure) {
    if (!side.provider().is_ud_over_udp(*side.qp())) throw;
    throw std::runtime_error(fmt::format(
        "{}: no datagram reached UDP port {} of {}. UD runs in software here, so each host's "
        "firewall and network security group must allow UDP ports {} to {}",
        failure.what(),
        datagram::kFirstPort + datagram::qp_number::PortOffset::get(side.qp()->qp_num),
        address_text(side.route().source.value), datagram::kFirstPort,
        datagram::kFirstPort + datagram::kPorts - 1));
  }
  require(completion.byte_len == kGrhBytes + message.length, "byte_len is wrong");
  side.expect_arrived({kGrhBytes, message.length}, message.offset);
  return completion;
}

template <ibv_wr_opcode Opcode, uint32_t Receives = 1>
void check_datagram(Side& side) {
  constexpr Extent kMessage{kGrhBytes, 200};
  open_datagram_qp(side, std::max(Receives, Shape{}.depth));
  if (!side.leads)
    side.post_receives(std::vector(Receives, Extent{0, kGrhBytes + kMessage.length}));
  side.meet();
  if (side.leads) {
    side.post({side.request(Opcode, kMessage)});
    side.expect(side.send_cq(), kMessage.offset);
    return;
  }
  const ibv_wc completion = expect_datagram(side, kMessage);
  const bool has_immediate =
      (completion.wc_flags & IBV_WC_WITH_IMM) && ntohl(completion.imm_data) == Side::kImmediate;
  require(has_immediate == (Opcode == IBV_WR_SEND_WITH_IMM), "the immediate is wrong");
}

// A firewall may be open in one direction only, and may drop what does not fit into one packet.
void check_reply(Side& side) {
  const Extent message{64 << 10, 128u << side.terms.mtu};
  open_datagram_qp(side);
  side.post_receives({{0, kGrhBytes + message.length}});
  side.meet();
  Request request = side.request(IBV_WR_SEND, message);
  Owned<ibv_ah, ibv_destroy_ah> sender;
  if (!side.leads) {
    ibv_wc completion = expect_datagram(side, message);
    auto* grh = reinterpret_cast<ibv_grh*>(side.memory(0));
    sender.reset(created(ibv_create_ah_from_wc(side.qp()->pd, &completion, grh, side.route().port),
                         "ibv_create_ah_from_wc"));
    request.wr.wr.ud = {sender.get(), completion.src_qp, Side::kQkey};
    side.meet();
  }
  side.post({request});
  side.expect(side.send_cq(), message.offset);
  if (!side.leads) return;
  side.meet();
  expect_datagram(side, message);
}

}  // namespace

std::span<const Check> datagram_checks() {
  static constexpr Check kChecks[] = {
      {"ud-send", kUd, check_datagram<IBV_WR_SEND>, "UD SEND"},
      {"ud-immediate", kUd, check_datagram<IBV_WR_SEND_WITH_IMM>, "UD SEND with immediate"},
      {"ud-reply", kUd, check_reply, "a datagram of a whole MTU is answered through its GRH"},
      {"ud-deep-queue", kUd | kLibmana, check_datagram<IBV_WR_SEND, 8192>,
       "a UD QP holds 8,192 receives"}};
  return kChecks;
}

}  // namespace mana::check
