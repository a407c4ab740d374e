// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/qp_plan.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "providers/mana/verbs/srq/srq.h"

namespace mana {
namespace {

// UCX asks for 64 inline bytes and uses what it is granted. Its connection request is a little
// longer, and it may reuse that buffer before the adapter has read it, unless the request is
// inline.
constexpr uint32_t kLeastDatagramInlineBytes = 128;

// No released userspace writes the extended format, so it is used only where it is needed or asked
// for. A kernel that lacks it gets the legacy one, so that one setting suits a mixed fleet.
int choose_rc_format(ibv_context* context, bool holds_fmrs, Format& format) {
  const char* setting = std::getenv("MANA_WQE_FORMAT");
  const bool asked = setting && std::strcmp(setting, "extended") == 0;
  if (setting && *setting && !asked && std::strcmp(setting, "legacy") != 0) {
    return refuse(context, EINVAL, "MANA_WQE_FORMAT is '%s', not legacy or extended", setting);
  }
  const bool extended = (asked || holds_fmrs) && Context::of(context).abilities().extended_wqes;
  format = extended ? Format::kExtendedRc : Format::kLegacyRc;
  return 0;
}

int choose_format(ibv_context* context, ibv_qp_type type, bool holds_fmrs, Format& format) {
  const kernel::Abilities& abilities = Context::of(context).abilities();
  if (type == IBV_QPT_RC && abilities.rdma) return choose_rc_format(context, holds_fmrs, format);
  format = type == IBV_QPT_UC ? Format::kUc : Format::kUd;
  const bool ud = abilities.ud || Context::of(context).soft_verbs();
  if ((type == IBV_QPT_UC && abilities.uc) || (type == IBV_QPT_UD && ud)) return 0;
  return refuse(context, EOPNOTSUPP, "this device and kernel have no QPs of type %d", type);
}

uint64_t operations_of(const QpPlan& plan) {
  uint64_t operations = plan.takes_invalidations ? IBV_QP_EX_WITH_LOCAL_INV : 0;
  for (const Opcode& op : kOpcodes) operations |= op.offered_in(plan.format) ? op.builder : 0;
  return operations;
}

int check_options(ibv_context* context, const ibv_qp_init_attr_ex& attr, const QpPlan& plan) {
  constexpr uint32_t kKnown =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if ((attr.comp_mask & ~kKnown) ||
      (attr.comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr.create_flags)) {
    return refuse(context, EOPNOTSUPP, "a QP takes no creation flag or other option");
  }
  if (attr.srq && !plan.reliable()) return refuse(context, EOPNOTSUPP, "only RC can use an SRQ");
  if (attr.srq && attr.srq->context != context) {
    return refuse(context, EINVAL, "a QP needs an SRQ of its context");
  }
  if (attr.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
    if (const unsigned long long missing = attr.send_ops_flags & ~operations_of(plan)) {
      return refuse(context, EOPNOTSUPP, "this QP lacks the send operations %#llx", missing);
    }
  }
  for (ibv_cq* cq : {attr.send_cq, attr.recv_cq}) {
    if (!cq || cq->context != context || Cq::of(cq).ethernet()) {
      return refuse(context, EINVAL, "a QP needs CQs of its context, made without allocators");
    }
  }
  return 0;
}

// UCX and PSM3 ask for UD queues of about 4,096, whatever the device reports.
constexpr uint32_t kMaxDatagramDepth = 8192;

int check_capacity(ibv_context* context, const ibv_qp_cap& cap, bool datagram) {
  const kernel::Abilities& abilities = Context::of(context).abilities();
  const bool deep = datagram && Context::of(context).soft_verbs();
  const uint32_t max_depth = std::max(abilities.max_depth, deep ? kMaxDatagramDepth : 0);
  const struct {
    const char* name;
    uint32_t asked;
    uint32_t most;
  } limits[] = {
      {"max_send_wr", cap.max_send_wr, max_depth},
      {"max_recv_wr", cap.max_recv_wr, max_depth},
      {"max_send_sge", cap.max_send_sge, abilities.max_sges},
      {"max_recv_sge", cap.max_recv_sge, abilities.max_sges},
      {"max_inline_data", cap.max_inline_data, kernel::Abilities::kMaxInlineBytes},
  };
  for (const auto& [name, asked, most] : limits) {
    if (asked > most) return refuse(context, EINVAL, "%s is %u, above %u", name, asked, most);
  }
  return 0;
}

}  // namespace

int QpPlan::make(const ibv_qp_init_attr_ex& attr) {
  ibv_context* context = attr.pd->context;
  holds_fmrs = attr.qp_type == IBV_QPT_RC && Pd::of(attr.pd).kernel_pd().fmr_keys();
  if (const int error = choose_format(context, attr.qp_type, holds_fmrs, format)) return error;
  over_udp = datagram() && !Context::of(context).abilities().ud;
  // A device that offers FMRs advertises MEM_MGT_EXTENSIONS, which promises LOCAL_INV in any PD.
  takes_invalidations = format == Format::kExtendedRc ||
                        (reliable() && Context::of(context).abilities().fmr_error == 0);
  if (const int error = check_options(context, attr, *this)) return error;

  cap = attr.cap;
  staged = attr.srq;
  if (staged) {
    cap.max_recv_wr = Srq::of(attr.srq).staging_depth();
    cap.max_recv_sge = 1;
  }
  if (const int error = check_capacity(context, cap, datagram())) return error;
  for (uint32_t* count :
       {&cap.max_send_wr, &cap.max_recv_wr, &cap.max_send_sge, &cap.max_recv_sge}) {
    *count = std::max(*count, 1u);
  }
  if (datagram() && cap.max_inline_data != 0) {
    cap.max_inline_data = std::max(cap.max_inline_data, kLeastDatagramInlineBytes);
  }
  max_read_sges = std::min(cap.max_send_sge, Context::of(context).abilities().max_read_sges);
  signal_all = attr.sq_sig_all;
  return 0;
}

ibv_qp_cap QpPlan::granted() const {
  ibv_qp_cap shown = cap;
  if (staged) shown.max_recv_wr = shown.max_recv_sge = 0;
  return shown;
}

// RC reports its sends in one progress CQE at a time, and in one more before a move to ERR. Each
// side can add one error.
CqLoad QpPlan::send_load() const {
  const bool cqe_per_request = !reliable() || holds_fmrs;
  return {.completions = cqe_per_request ? cap.max_send_wr : 0, .overhead = reliable() ? 3u : 1u};
}

// Staging takes messages whether or not the application has posted buffers, so it cannot count
// them.
CqLoad QpPlan::recv_load() const {
  if (staged) return {.overhead = uint64_t{cap.max_recv_wr} + 1};
  return {.completions = cap.max_recv_wr, .overhead = 1};
}

void QpPlan::describe(const ibv_qp& qp, ibv_qp_attr& attr, ibv_qp_init_attr& init_attr) const {
  attr.cur_qp_state = attr.qp_state;
  attr.cap = granted();
  init_attr = {.qp_context = qp.qp_context,
               .send_cq = qp.send_cq,
               .recv_cq = qp.recv_cq,
               .srq = qp.srq,
               .cap = attr.cap,
               .qp_type = qp.qp_type,
               .sq_sig_all = signal_all};
}

}  // namespace mana
