// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Receiving through a shared receive queue.
#pragma once

#include "bench/interfaces.h"

namespace mana::bench {

inline constexpr uint32_t kSmallMessageBytes = 64;
inline constexpr uint32_t kLargeMessageBytes = 8192;
// An NVMe-oF target's buffer is a command, and room for the data that may come with it.
inline constexpr uint32_t kCapsuleDataBytes = 4096;

// Lists of buffers of the stage's SRQ, as Receiver has them for a QP.
template <uint32_t kLength>
class SharedReceiver {
 public:
  explicit SharedReceiver(const Stage& stage) : srq_(stage.srq()) {
    const Shape& shape = stage.shape();
    sges_ = {stage.buffer().sge(0, shape.srq_message_bytes),
             stage.buffer().sge(kLargeMessageBytes, shape.srq_spare_bytes)};
    chain(requests_, std::span(sges_).first(shape.srq_spare_bytes ? 2 : 1));
  }

  void post(const Lane& /*lane*/, uint64_t last_id) {
    requests_.back().wr_id = last_id;
    expect(ibv_post_srq_recv(srq_, requests_.data(), &refused_) == 0, "ibv_post_srq_recv failed");
  }

 private:
  ibv_srq* srq_;
  std::array<ibv_sge, 2> sges_;
  std::array<ibv_recv_wr, kLength> requests_;
  ibv_recv_wr* refused_ = nullptr;
};

// Each message is for the next QP.
inline void receive_through_srq(Stage& stage, uint32_t operations) {
  SharedReceiver<kLongestList> receiver(stage);
  ClassicInterface::Poller poller(stage.cq());
  std::vector<Lane>& lanes = stage.lanes();
  auto lane = lanes.begin();
  for (uint64_t id = operations / kLongestList; id != 0; --id) {
    receiver.post(*lane, id);
    for (uint32_t i = 0; i < kLongestList; ++i) {
      lane->deliver();
      if (++lane == lanes.end()) lane = lanes.begin();
    }
    poller.take(kLongestList, id);
  }
}

// The copies that receive_through_srq() causes, from the same addresses, and nothing else.
inline void copy_from_staging(Stage& stage, uint32_t operations) {
  const std::vector<std::span<std::byte>> staging = stage.first_staging();
  auto from = staging.begin();
  while (operations-- != 0) {
    std::memcpy(stage.buffer().data(), from->data(), from->size());
    if (++from == staging.end()) from = staging.begin();
  }
}

}  // namespace mana::bench
