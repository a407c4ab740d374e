// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "tests/support/verbs.h"

namespace mana::test {

// Two connected QPs of one process, on a CQ with a completion channel.
struct Loopback {
  static constexpr size_t kMessageBytes = 3000;  // three packets

  explicit Loopback(const Path& path = {}) { connect(requester, responder, path); }

  void post_write() {
    source.fill(++writes);
    requester.post(wr::write(writes, {source.sge()}, target.remote()));
  }
  bool has_written() const { return cq.wait().status == IBV_WC_SUCCESS && target.holds(writes); }
  bool write() {
    post_write();
    return has_written();
  }

  Device device;
  Pd pd = make_pd(device);
  Channel channel = make_channel(device);
  Buffer source{pd.get(), kMessageBytes};
  Buffer target{pd.get(), kMessageBytes};
  Cq cq{device, 64, channel.get()};
  Qp requester{device, pd.get(), cq, cq};
  Qp responder{device, pd.get(), cq, cq};
  uint64_t writes = 0;
};

}  // namespace mana::test
