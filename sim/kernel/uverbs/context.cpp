// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/uverbs/context.h"

#include <infiniband/verbs.h>

namespace mana::sim::kernel {
namespace {

const char* type_name_of(const Qp& qp) {
  switch (qp.type) {
    case IBV_QPT_RC:
      return "RC";
    case IBV_QPT_UC:
      return "UC";
    case IBV_QPT_UD:
      return "UD";
    default:
      return qp.table ? "RSS" : "RAW";
  }
}

}  // namespace

Context::Context(Driver& owner, const Device& of, FileId file, int pid)
    : driver(owner),
      device(of),
      features(owner.machine.features),
      network(owner.machine.network),
      adapter(owner.machine.adapter),
      file_(file),
      pid_(pid),
      doorbell_page_(granted(adapter.create_doorbell_page())) {}

template <class T>
void Context::erase_all() {
  for (auto& object : objects_) {
    if (dynamic_cast<T*>(object.get())) object.reset();
  }
}

// FMRs go before any MR is unpinned, so that none is left mapping a freed page.
Context::~Context() {
  erase_all<Qp>();
  erase_all<Fmr>();
  objects_.clear();
  (void)adapter.destroy_doorbell_page(doorbell_page_);
  for (const auto& weak : channels_) {
    if (const auto channel = weak.lock()) channel->events.hang_up();
  }
}

uint32_t Context::next_handle(const Object& object) const {
  if (weight_ + object.weight() > kMaxWeight) refuse(ENOMEM, "the context has too many objects");
  return free_handles_.empty() ? objects_.size() : free_handles_.top();
}

void Context::insert(uint32_t handle, std::shared_ptr<Object> object) {
  weight_ += object->weight();
  object->serial = ++driver.last_serial;
  if (handle == objects_.size()) {
    objects_.emplace_back();
  } else {
    free_handles_.pop();
  }
  objects_[handle] = std::move(object);
}

void Context::erase(uint32_t handle) {
  weight_ -= objects_[handle]->weight();
  objects_[handle].reset();
  free_handles_.push(handle);
}

Undo Context::pin(Call& call, uint64_t address, uint64_t size_bytes, bool writable) {
  uint64_t end = 0;
  if (__builtin_add_overflow(address, size_bytes, &end) || end > UINT64_MAX - kPageBytes) {
    refuse(EINVAL, "{} bytes at {:#x} wrap around", size_bytes, address);
  }
  const std::optional<uint64_t> limit = driver.machine.options.memlock_bytes;
  if (limit == 0) refuse(EPERM, "the limit on locked memory is 0");
  const uint64_t bytes = pages_spanned(address, size_bytes) * kPageBytes;
  if (size_bytes == 0 || bytes / kPageBytes > UINT32_MAX) {
    refuse(EINVAL, "{} bytes cover no page, or too many", size_bytes);
  }

  const ProcessId process = call.caller.id();
  const auto account = driver.pinned_bytes.find(process);
  const uint64_t held = account == driver.pinned_bytes.end() ? 0 : account->second;
  if (limit && held + bytes > *limit) {
    refuse(ENOMEM, "{} locked bytes and {} more exceed the limit of {}", held, bytes, *limit);
  }
  if (!call.caller.is_mapped(address, size_bytes, writable)) {
    refuse(EFAULT, "{} bytes at {:#x} are not all {}", size_bytes, address,
           writable ? "writable" : "mapped");
  }

  driver.pinned_bytes[process] += bytes;
  pinned_bytes_ += bytes;
  return Undo([this, process, bytes] {
    pinned_bytes_ -= bytes;
    if ((driver.pinned_bytes[process] -= bytes) == 0) driver.pinned_bytes.erase(process);
  });
}

Undo Context::pin_ring(Call& call, uint64_t address, uint64_t size_bytes) {
  Undo pinned = pin(call, address, size_bytes, true);
  if (address % kPageBytes) refuse(EINVAL, "the ring at {:#x} does not start a page", address);
  return pinned;
}

std::shared_ptr<AsyncFile> Context::open_async_file() {
  auto file = driver.machine.files.open<AsyncFile>(driver.machine.host, file_);
  if (!first_async_file_) first_async_file_ = file;
  return file;
}

std::shared_ptr<ChannelFile> Context::open_channel() {
  auto channel = driver.machine.files.open<ChannelFile>(driver.machine.host, file_);
  if (channels_.size() == channels_.capacity()) {
    std::erase_if(channels_, [](const auto& weak) { return weak.expired(); });
    channels_.reserve(2 * channels_.size());
  }
  channels_.push_back(channel);
  return channel;
}

template <class T>
std::shared_ptr<T> Context::own_file(Call& call, int descriptor) const {
  auto file = driver.machine.files.find<T>(call.caller.file_of(descriptor));
  if (!file || file->owner != file_) {
    refuse(EBADF, "descriptor {} is not this context's, or is of another kind", descriptor);
  }
  return file;
}

std::shared_ptr<ChannelFile> Context::channel(Call& call, int descriptor) const {
  return own_file<ChannelFile>(call, descriptor);
}

std::shared_ptr<AsyncFile> Context::async_file(Call& call, std::optional<int> descriptor) const {
  return descriptor ? own_file<AsyncFile>(call, *descriptor) : first_async_file_;
}

void Context::stop_qps_of(ProcessId process) {
  for (const auto& object : objects_) {
    auto* qp = dynamic_cast<Qp*>(object.get());
    if (qp && qp->process == process) qp->firmware.run();
  }
}

ContextStatus Context::status() const {
  ContextStatus status{.file = file_,
                       .device = device.name,
                       .pid = pid_,
                       .doorbell_page = doorbell_page_,
                       .pinned_bytes = pinned_bytes_};
  for (const auto& object : objects_) {
    status.pds += dynamic_cast<Pd*>(object.get()) != nullptr;
    status.mrs += dynamic_cast<Keyed*>(object.get()) != nullptr;
    status.cqs += dynamic_cast<Cq*>(object.get()) != nullptr;
    if (const auto* qp = dynamic_cast<Qp*>(object.get())) {
      status.qps.push_back({device.name, type_name_of(*qp), qp->number});
    }
  }
  return status;
}

}  // namespace mana::sim::kernel
