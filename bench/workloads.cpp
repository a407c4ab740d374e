// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench/workloads.h"

#include <array>

#include "bench/interfaces.h"
#include "bench/manadv_calls.h"
#include "bench/shared_receives.h"
#include "bench/two_threads.h"

namespace mana::bench {
namespace {

template <List kList>
struct Sends {
  template <class Interface>
  static void run(Stage& stage, uint32_t operations) {
    typename Interface::template Sender<kList> sender(stage.buffer());
    typename Interface::Poller poller(stage.cq());
    Lane& lane = stage.lanes().front();
    for (uint64_t id = operations / kList.length; id != 0; --id) {
      sender.post(lane, id);
      lane.acknowledge(kList.length);
      poller.take(kList.completions(), id);
    }
  }
};

struct SpreadWrites {
  template <class Interface>
  static void run(Stage& stage, uint32_t operations) {
    typename Interface::template Sender<kOneWrite> sender(stage.buffer());
    typename Interface::Poller poller(stage.cq());
    for (uint64_t id = operations; id != 0;) {
      for (Lane& lane : stage.lanes()) {
        sender.post(lane, id);
        lane.acknowledge(1);
        poller.take(1, id--);
      }
    }
  }
};

struct Receives {
  template <class Interface>
  static void run(Stage& stage, uint32_t operations) {
    Receiver<kLongestList> receiver(stage);
    typename Interface::Poller poller(stage.cq());
    Lane& lane = stage.lanes().front();
    for (uint64_t id = operations / kLongestList; id != 0; --id) {
      receiver.post(lane, id);
      for (uint32_t i = 0; i < kLongestList; ++i) lane.deliver();
      poller.take(kLongestList, id);
    }
  }
};

template <class Receiver>
struct TargetIo {
  static constexpr List kReply{2, IBV_WR_RDMA_WRITE, IBV_WR_SEND};

  template <class Interface>
  static void run(Stage& stage, uint32_t operations) {
    Receiver receiver(stage);
    typename Interface::template Sender<kReply> sender(stage.buffer());
    typename Interface::Poller poller(stage.cq());
    Lane& lane = stage.lanes().front();
    for (uint64_t id = operations; id != 0; --id) {
      receiver.post(lane, id);
      lane.deliver();
      poller.take(1, id);
      sender.post(lane, ~id);
      lane.acknowledge(kReply.length);
      poller.take(1, ~id);
    }
  }
};

struct EmptyPolls {
  template <class Interface>
  static void run(Stage& stage, uint32_t operations) {
    typename Interface::Poller poller(stage.cq());
    while (operations-- != 0) poller.take_none();
  }
};

// 32 pages, as ranges of equal length with a gap after each.
template <uint32_t kRanges>
std::array<manadv_fmr_range, kRanges> fmr_ranges(const test::Buffer& buffer) {
  constexpr size_t kRangeBytes = 32 * test::kPageBytes / kRanges;
  std::array<manadv_fmr_range, kRanges> ranges{};
  for (uint32_t i = 0; i < kRanges; ++i)
    ranges[i] = {buffer.mr(), buffer.data() + 2 * i * kRangeBytes, kRangeBytes};
  return ranges;
}

template <uint32_t kRanges>
void fast_registrations(Stage& stage, uint32_t operations) {
  constexpr uint64_t kIova = 0x1000'0000;
  const auto map = MANADV_CALL(manadv_map_fmr);
  manadv_fmr* fmr =
      test::checked(MANADV_CALL(manadv_alloc_fmr)(stage.pd(), 32), "allocating an FMR");
  const auto ranges = fmr_ranges<kRanges>(stage.buffer());
  ibv_sge sge = stage.buffer().sge(0, kMessageBytes);
  ibv_send_wr invalidation{.opcode = IBV_WR_LOCAL_INV,
                           .send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE};
  ibv_send_wr send{.next = &invalidation, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND};
  ibv_send_wr registration{.next = &send};
  ibv_send_wr* refused = nullptr;
  manadv_set_reg_fmr_wr(&registration, fmr);

  ClassicInterface::Poller poller(stage.cq());
  Lane& lane = stage.lanes().front();
  for (uint64_t id = operations; id != 0; --id) {
    expect(map(fmr, ranges.data(), kRanges, kIova, test::kFullAccess) == 0, "mapping failed");
    invalidation.wr_id = id;
    invalidation.invalidate_rkey = fmr->rkey;
    expect(ibv_post_send(lane.qp, &registration, &refused) == 0, "ibv_post_send failed");
    lane.acknowledge(1);
    stage.finish_memory_requests(2);
    poller.take(1, id);
  }
  test::check(MANADV_CALL(manadv_free_fmr)(fmr), "freeing the FMR");
}

template <class Pattern>
constexpr Workload workload(std::string_view name, std::string_view group,
                            std::string_view description, const Shape& shape = {}) {
  return {name,
          group,
          description,
          Pattern::template run<ClassicInterface>,
          Pattern::template run<BuilderInterface>,
          shape};
}

constexpr List kWriteList{32, IBV_WR_RDMA_WRITE};
constexpr List kSendList{.length = 32, .opcode = IBV_WR_SEND, .all_signaled = true};
constexpr List kReadList{16, IBV_WR_RDMA_READ};
constexpr List kGatheredWrite{.length = 1, .opcode = IBV_WR_RDMA_WRITE, .sges = 4};
constexpr List kInlineWrite{.length = 1, .opcode = IBV_WR_RDMA_WRITE, .inline_bytes = 64};

constexpr std::array kWorkloads{
    workload<Sends<kOneWrite>>("write", "main", "post one signaled WRITE, poll it"),
    workload<SpreadWrites>("write-spread", "main", "the same over 1,024 QPs on one CQ",
                           {.qps = 1024}),
    workload<Sends<kWriteList>>("write-list", "main", "32 WRITEs, last signaled; per WR"),
    workload<Sends<kSendList>>("send-list", "main", "32 signaled SENDs; per WR"),
    workload<Sends<kReadList>>("read-list", "main", "16 READs, last signaled; per WR"),
    workload<Receives>("recv-list", "main", "32 receives; per WR"),
    workload<TargetIo<Receiver<1>>>("target-io", "main", "NVMe-oF target I/O"),
    workload<EmptyPolls>("empty-poll", "main", "empty poll"),
    workload<Sends<kGatheredWrite>>("write-4-sges", "further", "one WRITE of 4 SGEs, polled",
                                    {.send_sges = 4}),
    workload<EmptyPolls>("empty-poll-crowded", "further", "empty poll, 10,000 QPs on the CQ",
                         {.qps = 10'000, .queue_depth = 16, .cq_depth = 320'000}),
    workload<EmptyPolls>("empty-poll-grown", "further", "the same on a CQ that had to grow",
                         {.qps = 10'000, .queue_depth = 16}),
    workload<Sends<kOneWrite>>("write-small-cq", "further", "one WRITE, polled on a CQ of 256",
                               {.cq_depth = 256}),
    workload<Sends<kOneWrite>>("write-after-crowd", "further", "the same after 4,000 QPs have left",
                               {.departed_qps = 4000, .cq_depth = 256}),
    Workload{"two-threads", "threads", "one thread posts WRITEs, another polls",
             post_and_poll_in_two_threads, nullptr},
    workload<Sends<kInlineWrite>>("write-inline", "ours", "one WRITE of 64 inline bytes, polled",
                                  {.inline_bytes = 64}),
    workload<TargetIo<SharedReceiver<1>>>(
        "srq-target-io", "ours", "NVMe-oF target I/O through an SRQ",
        {.srq_message_bytes = kSmallMessageBytes, .srq_spare_bytes = kCapsuleDataBytes}),
    Workload{"srq-list",
             "ours",
             "32 SRQ receives of 64 bytes; per WR",
             receive_through_srq,
             nullptr,
             {.srq_message_bytes = kSmallMessageBytes}},
    Workload{"srq-list-spread",
             "ours",
             "the same over 1,000 QPs",
             receive_through_srq,
             nullptr,
             {.qps = 1000, .queue_depth = 16, .srq_message_bytes = kSmallMessageBytes}},
    Workload{"srq-8k",
             "copies",
             "32 SRQ receives of 8 KiB; per WR",
             receive_through_srq,
             nullptr,
             {.srq_message_bytes = kLargeMessageBytes}},
    Workload{"memcpy-8k",
             "copies",
             "the memcpy of such a receive alone",
             copy_from_staging,
             nullptr,
             {.srq_message_bytes = kLargeMessageBytes}},
    workload<EmptyPolls>("empty-poll-ud", "ours", "empty poll, a UD QP on the CQ",
                         {.datagram_qp = true}),
    Workload{"fmr",
             "fmr",
             "map 32 pages, register, SEND, invalidate",
             fast_registrations<1>,
             nullptr,
             {.fast_registration = true}},
    Workload{"fmr-scattered",
             "fmr",
             "the same from 32 separate ranges",
             fast_registrations<32>,
             nullptr,
             {.fast_registration = true}},
};

}  // namespace

std::span<const Workload> workloads() {
  return kWorkloads;
}

}  // namespace mana::bench
