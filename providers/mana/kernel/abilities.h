// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What this kernel and device can do. Distributions backport mana_ib and it also exists out of
// tree, so everything is found by asking, never from a version.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "uapi/mana_abi.h"

namespace mana::kernel {

struct Abilities {
  static constexpr uint32_t kMaxCqEntries = 1u << 20;
  static constexpr uint32_t kMaxInlineBytes = 1024;

  // Gives 0 or an errno.
  int detect(ibv_context& context, const uapi::ContextResponse& response);

  // These turn the kernel's answers into what works through this provider.
  void correct(ibv_device_attr& attr) const;
  void correct(ibv_port_attr& attr) const;

  bool rdma = false;
  bool ethernet = false;
  bool pd_numbers = false;
  bool uc = false;
  bool extended_wqes = false;

  // PROPOSED, and in no kernel.
  bool ud = false;
  int fmr_error = EOPNOTSUPP;  // 0 if this process may use FMRs
  bool fmr_oob_in_sgl = false;
  uint32_t max_fmr_pages = 0;

  uint32_t max_depth = 0;
  uint32_t max_sges = 0;
  uint32_t max_read_sges = 0;
  uint32_t max_reads_sent = 0;
  uint32_t max_reads_served = 0;
  uint32_t max_message_bytes = 0;

 private:
  void detect_proposals(ibv_context& context);
};

}  // namespace mana::kernel
