// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The inside of a Rig: the two models, and all that they need from their host.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/preload/trap/store.h"
#include "tests/rig/descriptors.h"
#include "tests/rig/rig.h"

namespace mana::test {

class Machine final : sim::Host, sim::Events, sim::Caller {
 public:
  struct Records {
    std::vector<Doorbell> doorbells;
    std::vector<std::string> violations;
    std::vector<std::string> explanations;
    std::vector<std::string> adapter_trace;
    std::vector<sim::CommandTrace> commands;
    std::unordered_map<uint64_t, uint64_t> pinned_bytes;
  };

  explicit Machine(const RigOptions& options);
  ~Machine() override;
  static Machine* current();
  // Makes `machine` current for the calling thread, while its own thread waits.
  static void borrow(Machine* machine);

  sim::Adapter& adapter();
  sim::Kernel& kernel();
  sim::VirtualClock& clock() { return clock_; }
  Records& records() { return records_; }
  void observe_doorbells(DoorbellObserver observer) { observer_ = std::move(observer); }
  void observe_cqes(CqeObserver observer) { cqe_observer_ = std::move(observer); }
  void mute_doorbells(bool muted);
  void settle();
  bool advance();

  // System calls, which fail as libc's do.
  std::optional<dev_t> device_number(std::string_view path) const;
  int open_device(std::string_view path);
  const Descriptors::Entry* find(int descriptor) const { return descriptors_.find(descriptor); }
  int ioctl(sim::FileId file, uint64_t request, void* argument);
  ssize_t write(sim::FileId file, std::span<const std::byte> command);
  ssize_t read(int descriptor, std::span<std::byte> into);
  void* map_doorbell_page(sim::FileId file, uint64_t offset, size_t size_bytes, bool shared);
  void forget(int descriptor);

  void add_netlink_socket(int descriptor) { netlink_replies_[descriptor]; }
  bool is_netlink_socket(int descriptor) const { return netlink_replies_.contains(descriptor); }
  void send_netlink(int descriptor, std::span<const std::byte> request);
  std::deque<std::vector<std::byte>>& netlink_replies(int descriptor) {
    return netlink_replies_.at(descriptor);
  }

 private:
  struct Stored {
    sim::PageId page;
    Doorbell doorbell;
  };

  static void on_store(uintptr_t page, uint32_t offset, sim::Store store);
  void deliver_doorbells();
  int finish(const sim::CallResult& result);

  // sim::Host
  void set_readable(sim::FileId file, bool readable) override;
  void trace(const sim::CommandTrace& command) override;

  // sim::Events
  void report(const sim::QueueIds& qp, const gdma::Cqe& cqe) override;
  void completion(uint32_t cq_id) override;
  void qp_fatal(uint32_t qp_number) override;
  void violation(sim::PageId page, std::string_view what) override;
  void explanation(sim::PageId page, uint32_t qp_number, std::string_view why) override;
  void trace(sim::PageId page, std::string_view line) override;

  // sim::Caller
  sim::ProcessId id() const override { return sim::ProcessId{1}; }
  int pid() const override { return 1; }
  std::shared_ptr<sim::Memory> memory() override { return memory_; }
  bool read(uint64_t address, std::span<std::byte> into) override;
  bool write(uint64_t address, std::span<const std::byte> from) override;
  bool is_mapped(uint64_t address, uint64_t size_bytes, bool writable) override;
  std::optional<sim::FileId> file_of(int descriptor) override;

  Doorbells doorbell_mode_;
  void* newest_doorbell_page_ = nullptr;
  DoorbellObserver observer_;
  CqeObserver cqe_observer_;
  std::vector<Stored> undelivered_;
  Records records_;
  Descriptors descriptors_;
  std::map<int, std::deque<std::vector<std::byte>>> netlink_replies_;
  std::shared_ptr<sim::Memory> memory_;
  sim::VirtualClock clock_;
  sim::LoopbackWire loopback_;
  sim::Adapter adapter_;
  sim::Kernel kernel_;
};

}  // namespace mana::test
