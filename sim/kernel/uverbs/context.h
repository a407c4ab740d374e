// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A device context: one doorbell page, and the objects made through one open device file.
#pragma once

#include <queue>

#include "sim/kernel/uverbs/driver.h"

namespace mana::sim::kernel {

class Context {
 public:
  Context(Driver& owner, const Device& of, FileId file, int pid);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  PageId doorbell_page() const { return doorbell_page_; }
  int pid() const { return pid_; }
  // By handle, with null for a free one.
  std::span<const std::shared_ptr<Object>> objects() const { return objects_; }

  // Gives the object a handle, unless `announce(handle)` refuses.
  template <class Announce>
  void add(Call& call, std::shared_ptr<Object> object, Announce announce) {
    const uint32_t handle = next_handle(*object);
    announce(handle);
    call.note("handle={}", handle);
    insert(handle, std::move(object));
  }

  template <class T>
  std::shared_ptr<T> get(uint64_t handle) const {
    if (handle >= objects_.size() || !objects_[handle]) {
      refuse(features.missing_handle_is_enoent ? ENOENT : EINVAL, "handle {} names no {}", handle,
             T::kName);
    }
    auto object = std::dynamic_pointer_cast<T>(objects_[handle]);
    if (!object) refuse(EINVAL, "handle {} names no {}", handle, T::kName);
    return object;
  }

  // Destroys the object, unless it is in use or `report(object)` refuses.
  template <class T, class Report>
  void destroy(Call& call, uint64_t handle, Report report) {
    call.note("handle={}", handle);
    if (handle >= objects_.size() || !objects_[handle]) refuse(ENOENT, "no such handle");
    const T& object = *get<T>(handle);
    if (objects_[handle].use_count() > 1) refuse(EBUSY, "the {} is in use", T::kName);
    report(object);
    erase(handle);
  }
  template <class T>
  void destroy(Call& call, uint64_t handle) {
    destroy<T>(call, handle, [](const T&) {});
  }

  // Charges the range to the caller's locked memory until the result is destroyed.
  Undo pin(Call& call, uint64_t address, uint64_t size_bytes, bool writable);
  Undo pin_ring(Call& call, uint64_t address, uint64_t size_bytes);

  std::shared_ptr<AsyncFile> open_async_file();
  std::shared_ptr<ChannelFile> open_channel();
  std::shared_ptr<ChannelFile> channel(Call& call, int descriptor) const;
  // Without a descriptor, the context's first such file.
  std::shared_ptr<AsyncFile> async_file(Call& call, std::optional<int> descriptor) const;

  void stop_qps_of(ProcessId process);
  ContextStatus status() const;

  Driver& driver;
  const Device& device;
  const KernelFeatures& features;
  const Network& network;
  Adapter& adapter;

 private:
  // Bounds the objects that firmware does not count, which Linux leaves to the memory controller.
  static constexpr size_t kMaxWeight = 1 << 18;

  uint32_t next_handle(const Object& object) const;
  void insert(uint32_t handle, std::shared_ptr<Object> object);
  void erase(uint32_t handle);
  template <class T>
  void erase_all();
  template <class T>
  std::shared_ptr<T> own_file(Call& call, int descriptor) const;

  FileId file_;
  int pid_;
  PageId doorbell_page_;
  uint64_t pinned_bytes_ = 0;
  size_t weight_ = 0;
  std::vector<std::shared_ptr<Object>> objects_;  // by handle
  std::priority_queue<uint32_t, std::vector<uint32_t>, std::greater<>> free_handles_;
  std::shared_ptr<AsyncFile> first_async_file_;
  std::vector<std::weak_ptr<ChannelFile>> channels_;
};

constexpr uint64_t pages_spanned(uint64_t address, uint64_t size_bytes) {
  return (address % kPageBytes + size_bytes + kPageBytes - 1) / kPageBytes;
}

}  // namespace mana::sim::kernel
