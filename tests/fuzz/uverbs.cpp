// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One program sends any commands at all to a device file, and messages to RDMA netlink. Another's
// QP and memory must not change, and the first must leave nothing behind.
#include "tests/kernel/uverbs.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "tests/fuzz/kernel_input.h"
#include "uapi/mana_proposed.h"

namespace mana::test {
namespace {

constexpr uint16_t kDriverSpace = 0x1000;

CommandPart take_part(Input& input, size_t word_bytes) {
  return {take_fields(input, word_bytes * input.below(36)), word_bytes * input.below(80)};
}

void send_write(Input& input, Uverbs& verbs) {
  const bool extended = input.one_in(3);
  const uint32_t code = input.below(64) | (extended ? IB_USER_VERBS_CMD_FLAG_EXTENDED : 0);
  const CommandPart core = take_part(input, extended ? 8 : 4);
  verbs.write(code, core, input.one_in(2) ? take_part(input, 8) : CommandPart{});
}

Attribute take_attribute(Input& input, uint16_t id) {
  const size_t size_bytes = input.around<uint16_t>(input.pick({4, 8, 16, 20, 32, 64})) % 4096;
  switch (input.below(3)) {
    case 0:
      return Attribute::handle(id, take_field(input));
    case 1:
      return Attribute::out(id, size_bytes);
    default:
      return {
          .id = id, .input = take_fields(input, size_bytes % 256), .mandatory = !input.one_in(8)};
  }
}

void send_method(Input& input, Uverbs& verbs) {
  const uint16_t space = input.one_in(8) ? kDriverSpace : 0;
  const uint16_t object = space ? uapi::proposed::kFmrObject : input.below(20);
  const uint16_t method = space + input.below(8);
  std::vector<Attribute> attributes;
  for (uint16_t id = 0, end = input.below(20); id < end; ++id) {
    if (!input.one_in(4))
      attributes.push_back(take_attribute(input, input.around<uint16_t>(space + id, 32)));
  }
  for (const uint16_t id : {UVERBS_ATTR_UHW_IN, UVERBS_ATTR_UHW_OUT}) {
    if (input.one_in(3)) attributes.push_back(take_attribute(input, id));
  }
  verbs.method(object, method, attributes);
}

// A valid command that chance would seldom find, with a few of its bytes changed.
template <class T>
T mutated(Input& input, const T& valid) {
  Bytes bytes = to_bytes(valid);
  while (input.one_in(2)) bytes[input.below(sizeof(T))] = input.take<std::byte>();
  return from_bytes<T>(bytes);
}

void create_any_qp(Input& input, Uverbs& verbs) {
  const uint32_t pd = input.below(4);
  const uint32_t cq = input.below(8);
  const auto create = [&](ibv_qp_type type, const auto& rings) {
    verbs.create_qp(type, pd, cq, {to_bytes(mutated(input, rings)), 24});
  };
  switch (input.below(5)) {
    case 0:
      return create(IBV_QPT_RC, kRcRings);
    case 1:
      return create(IBV_QPT_UC, uapi::UcQpCommand{{}, {kRingBytes, kRingBytes, kRingBytes}});
    case 2:
      return create(IBV_QPT_UD, uapi::proposed::UdQpCommand{{}, {kRingBytes, kRingBytes}});
    case 3:
      return create(IBV_QPT_RAW_PACKET, uapi::RawQpCommand{kRing, kRingBytes, 1});
    default:
      verbs.create_rss_qp(pd, input.below(12), mutated(input, kRssOnPort1));
  }
}

void send_netlink(Input& input, const sim::Kernel& kernel) {
  const auto body = std::as_bytes(input.bytes(input.below(48)));
  const auto type = static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, input.below(20)));
  Bytes message = to_bytes(mutated(
      input, nlmsghdr{static_cast<uint32_t>(sizeof(nlmsghdr) + body.size()), type, NLM_F_REQUEST}));
  message.insert(message.end(), body.begin(), body.end());
  kernel.netlink(message, 1);
}

void use_file(Input& input, Program& program) {
  if (program.files().empty()) return;
  const sim::FileId file = *std::next(program.files().begin(), input.below(program.files().size()));
  Bytes bytes = take_fields(input, input.below(48));
  switch (input.below(4)) {
    case 0:
      return program.close(file);
    case 1:
      return void(program.kernel.read(file, bytes));
    case 2:
      return void(program.write_to(file, bytes));
    default:
      program.ioctl(file, program.place(bytes));
  }
}

void step(Input& input, Uverbs& verbs) {
  sim::Kernel& kernel = verbs.program.kernel;
  const uint32_t handle = input.below(12);
  switch (input.below(14)) {
    case 0:
      return send_write(input, verbs);
    case 1:
      return send_method(input, verbs);
    case 2:
      return create_any_qp(input, verbs);
    case 3:
      return void(verbs.modify_qp(mutated(input, to_init(handle, 1))));
    case 4:
      return void(verbs.modify_qp(mutated(input, to_rtr(handle, 1, 0, "127.0.0.1"))));
    case 5:
      return void(verbs.destroy(input.below(16), handle));
    case 6:
      return void(verbs.create_cq(64, static_cast<int>(handle) - 1,
                                  mutated(input, uapi::CqCommand{kRing})));
    case 7:
      return void(verbs.create_wq(0, handle));
    case 8:
      return void(verbs.create_table(input.below(2), {handle, input.below(12)}));
    case 9:
      return use_file(input, verbs.program);
    case 10:
      return kernel.on_completion(sim::Numbering{}.first_cq + handle);
    case 11:
      return send_netlink(input, kernel);
    case 12:
      return input.one_in(8) ? kernel.process_ended(verbs.program.id()) : disturb(input, kernel);
    default:
      kernel.status();
  }
}

}  // namespace

void fuzz(Input& input) {
  const sim::Profile profile = sim::kProfiles[input.below(sim::kProfiles.size())];
  Computer computer({.profile = profile,
                     .memlock_bytes = input.one_in(4) ? std::optional(16 * 4096) : std::nullopt,
                     .unprivileged = input.one_in(8),
                     .trace = input.one_in(4)});
  Program bystander(computer);
  Uverbs owner(bystander, rdma_node_of(profile));
  owner.modify_qp(to_init(owner.create_rc_qp().handle(), 1));
  const Bytes memory_before = bystander.load(0, AddressSpace::kEnd);
  {
    Program program(computer);
    const std::string_view rdma_node = rdma_node_of(profile);
    const std::string_view other_node = rdma_node == "uverbs0" ? "uverbs1" : "uverbs0";
    Uverbs verbs(program,
                 profile != sim::Profile::kOldest && input.one_in(4) ? other_node : rdma_node);
    const uapi::PdCommand fmr_pd{uapi::proposed::kFmrPd};
    if (verbs.alloc_pd({to_bytes(fmr_pd)}).error) verbs.alloc_pd();
    verbs.reg_mr(0, kRing, kRingBytes);
    verbs.create_cq(64, static_cast<int>(verbs.create_channel().file));
    verbs.create_qp(IBV_QPT_RC, 0, 2, {to_bytes(kRcRings)});
    while (!input.empty()) step(input, verbs);
  }

  const sim::KernelStatus status = computer.kernel.status();
  const std::vector<sim::QpStatus> qps = computer.adapter.qps();
  const size_t survivors = status.removed ? 0 : 1;
  require(status.contexts.size() == survivors && qps.size() == survivors,
          "objects were left or lost");
  require(qps.empty() || qps[0].state == sim::QpState::kInit, "another program's QP changed");
  require(std::memcmp(bystander.load(0, AddressSpace::kEnd).data(), memory_before.data(),
                      memory_before.size()) == 0,
          "another program's memory changed");
}

}  // namespace mana::test
