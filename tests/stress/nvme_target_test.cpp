// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// SPDK's NVMe-oF target: the queues of a core share one CQ, which grows as they connect, and a
// queue is freed only once every request posted to it has completed. If they also share an SRQ, it
// waits for LAST_WQE_REACHED in place of its receives.
#include <algorithm>
#include <map>
#include <stdexcept>

#include "tests/support/fixture/child.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

constexpr int kQueueCount = 32;
constexpr uint32_t kQueueDepth = 128;
constexpr int kEntriesPerQueue = 3 * kQueueDepth + 2;
constexpr uint32_t kIosInFlight = 8;
constexpr size_t kIoBytes = 4096;

struct Capsule {
  Remote data;
  uint64_t pattern;
  uint32_t tag;
  bool is_store;
};

// A wr_id names the kind of request and the tag of the I/O or receive.
enum Kind : uint64_t { kCapsuleIn, kFetch, kPush, kCapsuleOut, kKinds };
uint64_t id_of(Kind kind, uint64_t tag) {
  return tag * kKinds + kind;
}

class Capsules {
 public:
  Capsules(ibv_pd* pd, size_t count) : memory_(pd, count * sizeof(Capsule)) {}

  Capsule& operator[](size_t slot) const {
    return reinterpret_cast<Capsule*>(memory_.data())[slot];
  }
  Sges sges(size_t slot) const { return {memory_.sge(slot * sizeof(Capsule), sizeof(Capsule))}; }
  Recv receive(size_t slot) const { return wr::recv(id_of(kCapsuleIn, slot), sges(slot)); }

 private:
  Buffer memory_;
};

// It has fewer buffers than the queues have I/Os in flight.
struct SharedInbox {
  explicit SharedInbox(ibv_pd* pd) : capsules(pd, kQueueDepth), srq(pd, kQueueDepth) {
    for (uint32_t slot = 0; slot < kQueueDepth; ++slot) srq.post(capsules.receive(slot));
  }

  Capsules capsules;
  Srq srq;
};

class Queue {
 public:
  // Without `shared`, it has receives of its own.
  Queue(const Device& device, ibv_pd* pd, const Cq& cq, const SharedInbox* shared)
      : data_(pd, kIosInFlight * kIoBytes),
        capsules_(pd, kQueueDepth + kIosInFlight),
        shared_(shared),
        qp(device, pd, cq, cq,
           {.send_depth = 2 * kQueueDepth,
            .recv_depth = kQueueDepth,
            .send_sges = 15,
            .recv_sges = 2,
            .srq = shared ? shared->srq.get() : nullptr}),
        awaits_last_wqe(shared != nullptr) {
    qp.modify(to_init({}));
    for (uint32_t slot = 0; slot < kQueueDepth && !shared; ++slot) await_capsule(slot);
  }

  std::span<uint8_t> bytes(uint32_t tag) const { return data_.bytes(tag * kIoBytes, kIoBytes); }
  Remote remote(uint32_t tag) const { return data_.remote(tag * kIoBytes); }
  Sges sges(uint32_t tag) const { return {data_.sge(tag * kIoBytes, kIoBytes)}; }
  // The capsule that goes out for an I/O.
  Capsule& outgoing(uint32_t tag) const { return capsules_[kQueueDepth + tag]; }
  Send send_capsule(uint32_t tag) const {
    return wr::send(id_of(kCapsuleOut, tag), capsules_.sges(kQueueDepth + tag));
  }

  Capsule take_capsule(uint64_t slot) {
    const Capsule taken = (shared_ ? shared_->capsules : capsules_)[slot];
    shared_ ? shared_->srq.post(shared_->capsules.receive(slot)) : await_capsule(slot);
    return taken;
  }

  // The last request of a chain is its only signaled one.
  void post(std::vector<Send> chain) {
    qp.post(std::move(chain));
    ++outstanding_;
  }

  void note_completion(uint64_t id) {
    outstanding_ -= id % kKinds == kCapsuleIn ? !shared_ : id % kKinds != kPush;
  }
  bool is_drained() const { return outstanding_ == 0 && !awaits_last_wqe; }

 private:
  void await_capsule(uint64_t slot) {
    qp.post(capsules_.receive(slot));
    ++outstanding_;
  }

  Buffer data_;
  Capsules capsules_;
  const SharedInbox* shared_;
  int outstanding_ = 0;  // its own receives, and signaled sends

 public:
  Qp qp;
  bool awaits_last_wqe;
};

// The queues of one core.
struct PollGroup {
  Queue& add_queue() {
    const int needed = static_cast<int>(queues.size() + 1) * kEntriesPerQueue;
    if (needed > cq.get()->cqe)
      check(ibv_resize_cq(cq, std::max(2 * cq.get()->cqe, needed)), "ibv_resize_cq");
    Queue queue(device, pd.get(), cq, shared.get());
    const uint32_t number = queue.qp.number();
    return queues.emplace(number, std::move(queue)).first->second;
  }

  Device device;
  Pd pd = make_pd(device);
  Cq cq{device, 4096};
  std::unique_ptr<SharedInbox> shared;
  std::map<uint32_t, Queue> queues;
};

void issue(Queue& queue, uint32_t tag, uint64_t pattern) {
  queue.outgoing(tag) = {queue.remote(tag), pattern, tag, pattern % 2 == 0};
  fill(queue.bytes(tag), queue.outgoing(tag).is_store ? pattern : ~pattern);
  queue.post({queue.send_capsule(tag)});
}

// Connects a further queue after every 50 I/Os, and never ends by itself.
void run_initiator(const Line& target) {
  PollGroup group;
  for (uint64_t issued = 0, finished = 0;;) {
    if (group.queues.size() < kQueueCount && finished >= 50 * group.queues.size()) {
      Queue& queue = group.add_queue();
      target.say(queue.qp.address());
      queue.qp.connect_to(target.hear<Address>());
      for (uint32_t tag = 0; tag < kIosInFlight; ++tag) issue(queue, tag, issued++);
    }
    const ibv_wc wc = group.cq.wait();
    if (wc.status != IBV_WC_SUCCESS) throw std::runtime_error(to_string(wc));
    if (wc.opcode != IBV_WC_RECV) continue;
    Queue& queue = group.queues.at(wc.qp_num);
    const Capsule reply = queue.take_capsule(wc.wr_id / kKinds);
    if (!holds(queue.bytes(reply.tag), reply.pattern)) throw std::runtime_error("wrong data");
    ++finished;
    issue(queue, reply.tag, issued++);
  }
}

class NvmeTarget : public testing::Test {
 protected:
  void accept(const Line& initiator) {
    const auto peer = initiator.hear<Address>();
    const Queue& queue = group.add_queue();
    queue.qp.connect_to(peer, {.retry_count = 3});
    initiator.say(queue.qp.address());
  }

  void serve_until_the_initiator_is_killed();

  void poll() {
    while (const auto event = group.device.try_event()) {
      if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
        group.queues.at(event->element.qp->qp_num).awaits_last_wqe = false;
    }
    for (const ibv_wc& wc : group.cq.poll(32)) {
      Queue& queue = group.queues.at(wc.qp_num);
      queue.note_completion(wc.wr_id);
      if (wc.status == IBV_WC_SUCCESS) advance(queue, wc);
      failures += wc.status != IBV_WC_SUCCESS;
    }
  }

  PollGroup group;
  std::map<uint32_t, int> served;
  int failures = 0;

 private:
  void advance(Queue& queue, const ibv_wc& wc) {
    const uint32_t tag = wc.wr_id / kKinds;
    switch (wc.wr_id % kKinds) {
      case kCapsuleIn:
        return start(queue, queue.take_capsule(tag));
      case kFetch:
        EXPECT_TRUE(holds(queue.bytes(tag), queue.outgoing(tag).pattern));
        return queue.post({queue.send_capsule(tag)});
      case kCapsuleOut:
        ++served[wc.qp_num];
        return;
      default:
        ADD_FAILURE() << "an unsignaled request completed: " << wc;
    }
  }

  static void start(Queue& queue, const Capsule& command) {
    const uint32_t tag = command.tag;
    queue.outgoing(tag) = command;
    if (command.is_store)
      return queue.post({wr::read(id_of(kFetch, tag), queue.sges(tag), command.data)});
    fill(queue.bytes(tag), command.pattern);
    queue.post({wr::write(id_of(kPush, tag), queue.sges(tag), command.data).unsignaled(),
                queue.send_capsule(tag)});
  }
};

void NvmeTarget::serve_until_the_initiator_is_killed() {
  Child initiator(run_initiator);
  group.device.wait_until(
      [&] {
        if (initiator.is_ready()) accept(initiator);
        poll();
        return std::ranges::count_if(served, [](auto entry) { return entry.second > 20; }) ==
               kQueueCount;
      },
      "I/O on every queue");
  ASSERT_EQ(failures, 0);
  EXPECT_GE(group.cq.get()->cqe, kQueueCount * kEntriesPerQueue);

  // The connection manager reports one disconnection after the other, while polling goes on.
  initiator.kill();
  for (auto& [number, queue] : group.queues) {
    poll();
    queue.qp.move_to(IBV_QPS_ERR);
  }
  group.device.wait_until(
      [&] {
        poll();
        std::erase_if(group.queues, [](const auto& entry) { return entry.second.is_drained(); });
        return group.queues.empty();
      },
      "every queue to drain");
  EXPECT_TRUE(is_empty(group.cq));
}

TEST_F(NvmeTarget, ThirtyTwoQueuesOnAGrowingCqAreFreedAfterTheInitiatorIsKilled) {
  serve_until_the_initiator_is_killed();
  EXPECT_GE(failures, kQueueCount * static_cast<int>(kQueueDepth));
}

TEST_F(NvmeTarget, V105_TheSameThroughAnSrqWhichKeepsAllItsBuffers) {
  group.shared = std::make_unique<SharedInbox>(group.pd.get());
  serve_until_the_initiator_is_killed();
  const Srq& srq = group.shared->srq;
  EXPECT_EQ(srq.try_post(repeat(wr::recv(0), srq.granted().max_wr)).accepted,
            srq.granted().max_wr - kQueueDepth);
}

}  // namespace
}  // namespace mana::test
