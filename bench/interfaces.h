// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The two ways to post and to poll, each used as a careful application would. Request i of a list
// has the id i, but the last has one that changes with every list, so no stale completion passes.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "bench/stage.h"

namespace mana::bench {

inline constexpr uint32_t kLongestList = 32;
inline constexpr unsigned kSignaled = IBV_SEND_SIGNALED;

struct List {
  uint32_t length;
  ibv_wr_opcode opcode;
  ibv_wr_opcode last_opcode = opcode;
  bool all_signaled = false;  // otherwise only the last is
  uint32_t sges = 1;
  uint32_t inline_bytes = 0;

  constexpr uint32_t completions() const { return all_signaled ? length : 1; }
};

inline constexpr List kOneWrite{1, IBV_WR_RDMA_WRITE};

inline void expect(bool condition, const char* what) {
  if (!condition) [[unlikely]]
    fail(what);
}

template <List kList>
std::array<ibv_sge, kList.sges> sges_of(const test::Buffer& buffer) {
  std::array<ibv_sge, kList.sges> sges{};
  for (uint32_t i = 0; i < kList.sges; ++i)
    sges[i] =
        buffer.sge(i * kCacheLineBytes, kList.inline_bytes ? kList.inline_bytes : kMessageBytes);
  return sges;
}

struct ClassicInterface {
  template <List kList>
  class Sender {
   public:
    explicit Sender(const test::Buffer& buffer) : sges_(sges_of<kList>(buffer)) {
      constexpr unsigned kFlags = kList.inline_bytes ? unsigned{IBV_SEND_INLINE} : 0;
      const test::Remote remote = buffer.remote();
      for (uint32_t i = 0; i < kList.length; ++i) {
        const bool last = i + 1 == kList.length;
        requests_[i] = {.wr_id = i,
                        .next = last ? nullptr : &requests_[i] + 1,
                        .sg_list = sges_.data(),
                        .num_sge = kList.sges,
                        .opcode = last ? kList.last_opcode : kList.opcode,
                        .send_flags = kFlags | (last || kList.all_signaled ? kSignaled : 0),
                        .wr = {.rdma = {remote.address, remote.rkey}}};
      }
    }

    void post(const Lane& lane, uint64_t last_id) {
      requests_.back().wr_id = last_id;
      expect(ibv_post_send(lane.qp, requests_.data(), &refused_) == 0, "ibv_post_send failed");
    }

   private:
    std::array<ibv_sge, kList.sges> sges_;
    std::array<ibv_send_wr, kList.length> requests_;
    ibv_send_wr* refused_ = nullptr;
  };

  class Poller {
   public:
    explicit Poller(ibv_cq* cq) : cq_(cq) {}

    void take_none() {
      expect(ibv_poll_cq(cq_, kLongestList, completions_.data()) == 0, "the CQ was not empty");
    }

    void take(uint32_t count, uint64_t last_id) {
      const auto wanted = static_cast<int>(count);
      expect(ibv_poll_cq(cq_, wanted, completions_.data()) == wanted,
             "wrong number of completions");
      for (uint32_t i = 0; i + 1 < count; ++i) check(completions_[i], i);
      check(completions_[count - 1], last_id);
    }

   private:
    static void check(const ibv_wc& wc, uint64_t id) {
      expect(wc.wr_id == id && wc.status == IBV_WC_SUCCESS, "wrong completion");
    }

    ibv_cq* cq_;
    std::array<ibv_wc, kLongestList> completions_{};
  };
};

struct BuilderInterface {
  template <List kList>
  class Sender {
   public:
    explicit Sender(const test::Buffer& buffer)
        : sges_(sges_of<kList>(buffer)), remote_(buffer.remote()) {}

    void post(const Lane& lane, uint64_t last_id) {
      ibv_qp_ex* qp = lane.qp_ex;
      ibv_wr_start(qp);
      for (uint32_t i = 0; i + 1 < kList.length; ++i) add(qp, kList.opcode, i, kList.all_signaled);
      add(qp, kList.last_opcode, last_id, true);
      expect(ibv_wr_complete(qp) == 0, "ibv_wr_complete failed");
    }

   private:
    void add(ibv_qp_ex* qp, ibv_wr_opcode opcode, uint64_t id, bool signaled) const {
      qp->wr_id = id;
      qp->wr_flags = signaled ? kSignaled : 0;
      if (opcode == IBV_WR_RDMA_WRITE) {
        ibv_wr_rdma_write(qp, remote_.rkey, remote_.address);
      } else if (opcode == IBV_WR_RDMA_READ) {
        ibv_wr_rdma_read(qp, remote_.rkey, remote_.address);
      } else {
        ibv_wr_send(qp);
      }
      if constexpr (kList.inline_bytes != 0) {
        ibv_wr_set_inline_data(qp, reinterpret_cast<void*>(sges_[0].addr), sges_[0].length);
      } else if constexpr (kList.sges == 1) {
        ibv_wr_set_sge(qp, sges_[0].lkey, sges_[0].addr, sges_[0].length);
      } else {
        ibv_wr_set_sge_list(qp, kList.sges, sges_.data());
      }
    }

    std::array<ibv_sge, kList.sges> sges_;
    test::Remote remote_;
  };

  class Poller {
   public:
    explicit Poller(ibv_cq* cq) : cq_(reinterpret_cast<ibv_cq_ex*>(cq)) {}

    void take_none() { expect(ibv_start_poll(cq_, &attr_) == ENOENT, "the CQ was not empty"); }

    void take(uint32_t count, uint64_t last_id) {
      expect(ibv_start_poll(cq_, &attr_) == 0, "too few completions");
      for (uint32_t i = 0; i + 1 < count; ++i) {
        check(i);
        expect(ibv_next_poll(cq_) == 0, "too few completions");
      }
      check(last_id);
      ibv_end_poll(cq_);
    }

   private:
    void check(uint64_t id) const {
      expect(cq_->wr_id == id && cq_->status == IBV_WC_SUCCESS, "wrong completion");
    }

    ibv_cq_ex* cq_;
    ibv_poll_cq_attr attr_{};
  };
};

inline void chain(std::span<ibv_recv_wr> requests, std::span<ibv_sge> sges) {
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i] = {.wr_id = i,
                   .next = i + 1 == requests.size() ? nullptr : &requests[i + 1],
                   .sg_list = sges.data(),
                   .num_sge = static_cast<int>(sges.size())};
  }
}

// Receives have one interface only.
template <uint32_t kLength>
class Receiver {
 public:
  explicit Receiver(const Stage& stage) : sge_(stage.buffer().sge(0, kMessageBytes)) {
    chain(requests_, {&sge_, 1});
  }

  void post(const Lane& lane, uint64_t last_id) {
    requests_.back().wr_id = last_id;
    expect(ibv_post_recv(lane.qp, requests_.data(), &refused_) == 0, "ibv_post_recv failed");
  }

 private:
  ibv_sge sge_;
  std::array<ibv_recv_wr, kLength> requests_;
  ibv_recv_wr* refused_ = nullptr;
};

}  // namespace mana::bench
