// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/uverbs/command.h"
#include "sim/kernel/verbs/fmr.h"
#include "uapi/mana_abi.h"
#include "uapi/mana_proposed.h"

namespace mana::sim::kernel {
namespace {

PdRequest pd_request(const Context& context, const Payload& payload) {
  if (!context.features.pd_numbers || payload.empty()) return {};
  const uint32_t flags = payload.request<uapi::PdCommand>().comp_mask;
  payload.check_flags(flags, uapi::PdCommand::kShortPdn |
                                 (context.features.proposals ? uapi::proposed::kFmrPd : 0));
  const PdRequest request{.short_number = (flags & uapi::PdCommand::kShortPdn) != 0,
                          .allow_fmr = (flags & uapi::proposed::kFmrPd) != 0};
  if (request.allow_fmr) require_direct_mode(context);
  return request;
}

void alloc_pd(const WriteCommand& command) {
  Context& context = command.context();
  const PdRequest request = pd_request(context, command.payload);
  auto pd = std::make_shared<Pd>();
  pd->allows_fmr = request.allow_fmr;
  pd->number = granted(context.adapter.create_pd(request));
  pd->firmware =
      Undo([&context, number = pd->number] { (void)context.adapter.destroy_pd(number); });

  command.call.note("pd={}", pd->number);
  if (context.features.pd_numbers) command.payload.respond(uapi::PdResponse{pd->number});
  context.add(command.call, pd,
              [&](uint32_t handle) { command.respond(ib_uverbs_alloc_pd_resp{handle}); });
}

constexpr WriteSpec kPdWrites[] = {
    {IB_USER_VERBS_CMD_ALLOC_PD, "alloc_pd", alloc_pd, sizeof(ib_uverbs_alloc_pd),
     sizeof(ib_uverbs_alloc_pd_resp), DriverPayload::kUsed},
    {IB_USER_VERBS_CMD_DEALLOC_PD, "dealloc_pd", destroy_by_write<Pd>,
     sizeof(ib_uverbs_dealloc_pd)},
};

constexpr MethodSpec kPdMethods[] = {
    {UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, "dealloc_pd", destroy_by_method<Pd>,
     UVERBS_ATTR_DESTROY_PD_HANDLE},
};

}  // namespace

const CommandTable kPdCommands{kPdWrites, kPdMethods};

}  // namespace mana::sim::kernel
