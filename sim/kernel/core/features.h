// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What each profile's kernel can do. The rest of the model asks here and never names a profile.
#pragma once

#include "sim/kernel/interface/profile.h"

namespace mana::sim::kernel {

struct KernelFeatures {
  explicit constexpr KernelFeatures(Profile profile)
      : since_6_18(profile >= Profile::kLegacy),
        since_7_3(profile >= Profile::kLinux73),
        since_7_4(profile >= Profile::kExtended),
        proposals(profile == Profile::kProposed),
        ethernet_first(profile == Profile::kLinux73) {}

  bool since_6_18;
  bool since_7_3;
  bool since_7_4;
  bool proposals;
  // Linux registers the Ethernet device first. The other profiles spare their users naming a
  // device.
  bool ethernet_first;

  // Each with the release of Linux that brought it.
  bool port_events = since_6_18;        // 6.14
  bool rdma_cm = since_6_18;            // 6.15
  bool port_counters = since_6_18;      // 6.15
  bool port_capabilities = since_6_18;  // 6.15
  bool kernel_ud = since_6_18;          // 6.15
  bool dma_buf = since_6_18;            // 6.15
  bool split_devices = since_6_18;      // 6.16
  bool zero_based_mr = since_6_18;      // 6.16, along with the atomic access flag
  bool reg_mr_method = since_6_18;      // 6.17
  bool all_qp_attributes = since_6_18;  // 6.18
  bool max_message_size = since_6_18;   // a later fix, backported to 6.18
  bool cq_kind_by_device = since_7_3;   // 7.0
  bool device_memory = since_7_3;       // 7.0
  bool memory_windows = since_7_3;      // 7.1
  bool rss_needs_raw_qp = since_7_3;    // 7.2
  bool robust_payloads = since_7_3;     // 7.3
  bool pd_numbers = since_7_3;          // 7.3
  bool uc = since_7_3;                  // 7.3
  bool rc_extensions = since_7_4;       // 7.4
  bool kernel_rc = since_7_4;           // the kernel RC series, which changes reported limits

  // Seen in Linux 7.3, and perhaps older.
  bool missing_handle_is_enoent = since_7_3;
  bool speed_is_rdma_only = since_7_3;
};

}  // namespace mana::sim::kernel
