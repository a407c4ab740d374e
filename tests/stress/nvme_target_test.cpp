// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// SPDK's NVMe-oF target without SRQ: the queues of a core share one CQ, which grows as they
// connect, and a queue is freed only once every request posted to it has completed.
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

class Queue {
 public:
  Queue(const Device& device, ibv_pd* pd, const Cq& cq)
      : data_(pd, kIosInFlight * kIoBytes),
        capsules_(pd, (kQueueDepth + kIosInFlight) * sizeof(Capsule)),
        qp(device, pd, cq, cq, {2 * kQueueDepth, kQueueDepth, 15, 2}) {
    qp.modify(to_init({}));
    for (uint32_t slot = 0; slot < kQueueDepth; ++slot) await_capsule(slot);
  }

  std::span<uint8_t> bytes(uint32_t tag) const { return data_.bytes(tag * kIoBytes, kIoBytes); }
  Remote remote(uint32_t tag) const { return data_.remote(tag * kIoBytes); }
  Sges sges(uint32_t tag) const { return {data_.sge(tag * kIoBytes, kIoBytes)}; }
  // The capsule that goes out for an I/O.
  Capsule& outgoing(uint32_t tag) const { return capsule(kQueueDepth + tag); }
  Send send_capsule(uint32_t tag) const {
    return wr::send(id_of(kCapsuleOut, tag), {capsule_sge(kQueueDepth + tag)});
  }

  Capsule take_capsule(uint64_t slot) {
    const Capsule taken = capsule(slot);
    await_capsule(slot);
    return taken;
  }

  // The last request of a chain is its only signaled one.
  void post(std::vector<Send> chain) {
    qp.post(std::move(chain));
    ++outstanding;
  }

 private:
  Capsule& capsule(size_t slot) const { return reinterpret_cast<Capsule*>(capsules_.data())[slot]; }
  ibv_sge capsule_sge(size_t slot) const {
    return capsules_.sge(slot * sizeof(Capsule), sizeof(Capsule));
  }

  void await_capsule(uint64_t slot) {
    qp.post(wr::recv(id_of(kCapsuleIn, slot), {capsule_sge(slot)}));
    ++outstanding;
  }

  Buffer data_;
  Buffer capsules_;

 public:
  Qp qp;
  int outstanding = 0;  // receives and signaled sends
};

// The queues of one core.
struct PollGroup {
  Queue& add_queue() {
    const int needed = static_cast<int>(queues.size() + 1) * kEntriesPerQueue;
    if (needed > cq.get()->cqe)
      check(ibv_resize_cq(cq, std::max(2 * cq.get()->cqe, needed)), "ibv_resize_cq");
    Queue queue(device, pd.get(), cq);
    const uint32_t number = queue.qp.number();
    return queues.emplace(number, std::move(queue)).first->second;
  }

  Device device;
  Pd pd = make_pd(device);
  Cq cq{device, 4096};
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

  void poll() {
    for (const ibv_wc& wc : group.cq.poll(32)) {
      Queue& queue = group.queues.at(wc.qp_num);
      if (wc.wr_id % kKinds != kPush) --queue.outstanding;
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

TEST_F(NvmeTarget, ThirtyTwoQueuesOnAGrowingCqAreFreedAfterTheInitiatorIsKilled) {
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
        std::erase_if(group.queues,
                      [](const auto& entry) { return entry.second.outstanding == 0; });
        return group.queues.empty();
      },
      "every queue to drain");
  EXPECT_GE(failures, kQueueCount * static_cast<int>(kQueueDepth));
  EXPECT_TRUE(is_empty(group.cq));
}

}  // namespace
}  // namespace mana::test
