// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/abilities.h"

#include <algorithm>

#include "gdma/geometry.h"
#include "gdma/page_table.h"
#include "providers/mana/kernel/commands.h"

namespace mana::kernel {

int Abilities::detect(ibv_context& context, const uapi::ContextResponse& response) {
  ibv_device_attr_ex extended;
  const ibv_device_attr& device = extended.orig_attr;
  if (const int error =
          ibv_cmd_query_device_any(&context, nullptr, &extended, sizeof device, nullptr, nullptr)) {
    return error;
  }
  const auto offers = [&](uint64_t bits) { return (response.comp_mask & bits) == bits; };

  // One device did both jobs until Linux 6.16, and at first only Ethernet's.
  rdma = device.vendor_part_id != uapi::kPartEthernet && device.max_qp_rd_atom > 0;
  ethernet = device.vendor_part_id != uapi::kPartRnic;
  pd_numbers = offers(uapi::ContextResponse::kPdNumbers);
  max_depth = device.max_qp_wr;
  if (!rdma) return 0;

  // UC has no flag of its own, and came in the same release.
  uc = pd_numbers;
  // The kernel builds an extended QP whatever the firmware can do; this flag is the firmware's
  // word.
  extended_wqes =
      offers(uapi::ContextResponse::kRcExtensions | uapi::ContextResponse::kSqWithoutRollback) &&
      (device.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS);
  if (extended_wqes) detect_proposals(context);

  max_sges = std::min<uint32_t>(device.max_sge, gdma::kMaxRecvSges);
  max_read_sges = std::min<uint32_t>(device.max_sge_rd, max_sges);
  max_reads_sent = device.max_qp_init_rd_atom;
  max_reads_served = device.max_qp_rd_atom;

  ibv_port_attr port{};
  if (const int error = query_port(context, 1, port)) return error;
  correct(port);
  max_message_bytes = port.max_msg_sz;
  return 0;
}

void Abilities::detect_proposals(ibv_context& context) {
  using Answer = uapi::proposed::QueryResponse;
  Answer answer{};
  if (query_proposals(context, answer) != 0 || answer.magic != Answer::kMagic ||
      answer.version != Answer::kVersion) {
    return;
  }
  ud = answer.flags & Answer::kUd;
  fmr_error = answer.flags & Answer::kDirectAllowed ? 0 : EPERM;
  fmr_oob_in_sgl = answer.flags & Answer::kOobInSgl;
  max_fmr_pages = std::min(answer.max_pages, gdma::kMaxFmrPages);
}

void Abilities::correct(ibv_device_attr& attr) const {
  // The kernel reports these for its own users' sake.
  if (fmr_error) attr.device_cap_flags &= ~IBV_DEVICE_MEM_MGT_EXTENSIONS;
  if (!ud) attr.max_ah = 0;
  // It leaves this 0, which would make all adapters look like one.
  if (attr.sys_image_guid == 0) attr.sys_image_guid = attr.node_guid;
  if (!rdma) return;
  // It holds only Ethernet CQs to the limit that it reports, and SPDK and libfabric need more.
  attr.max_cqe = kMaxCqEntries;
  attr.max_sge = int(max_sges);
  attr.max_sge_rd = int(max_read_sges);
}

void Abilities::correct(ibv_port_attr& attr) const {
  if (!rdma) return;
  // Older kernels leave it 0; the same adapters have 16 MiB under newer ones.
  attr.max_msg_sz = attr.max_msg_sz == 0 ? 16u << 20 : std::min(attr.max_msg_sz, 1u << 31);
}

}  // namespace mana::kernel
