// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/context.h"

#include <poll.h>

#include "providers/mana/kernel/commands.h"
#include "providers/mana/kernel/libibverbs.h"

namespace mana {
namespace {

// Our pointer follows the context that libibverbs allocates.
Context*& pointer_behind(ibv_context* context) {
  return *reinterpret_cast<Context**>(context + 1);
}

bool is_readable(int fd) {
  pollfd request{.fd = fd, .events = POLLIN};
  return poll(&request, 1, 0) != 0;
}

}  // namespace

ibv_context* Context::open(ibv_device* device, int cmd_fd, const driver::Operations& operations) {
  ibv_context* context = kernel::new_context(device, cmd_fd, sizeof(void*));
  if (!context) return nullptr;
  Context* opened = create<Context>(context, [&](Context& made) { return made.start(context); });
  if (!opened) {
    const int error = errno;
    kernel::delete_context(*context);
    errno = error;
    return nullptr;
  }
  pointer_behind(context) = opened;
  kernel::set_operations(*context, operations);
  return context;
}

int Context::start(ibv_context* context) {
  uapi::ContextResponse response{};
  if (const int error = kernel::get_context(*context, response)) {
    return checked(context, error, "open the device");
  }
  async_fd_ = &context->async_fd;
  if (const int error = abilities_.detect(*context, response)) {
    return checked(context, error, "query the device");
  }
  const char* setting = std::getenv("MANA_SOFT_VERBS");
  soft_verbs_ = abilities_.rdma && !(setting && std::strcmp(setting, "0") == 0);
  return checked(context, doorbell_.map(context->cmd_fd), "map the doorbell page");
}

Context& Context::of(ibv_context* context) {
  return *pointer_behind(context);
}

manadv_ctx_allocators Context::allocators() {
  const Guard guard(mutex_);
  return allocators_;
}

void Context::set_allocators(const manadv_ctx_allocators& allocators) {
  const Guard guard(mutex_);
  allocators_ = allocators;
}

const FmrKeys* Context::fmr_keys() {
  const Guard guard(mutex_);
  if (!fmr_keys_) fmr_keys_ = make_owned<FmrKeys>();
  return fmr_keys_.get();
}

FmrState* Context::add_fmr_key(uint32_t key) {
  const Guard guard(mutex_);
  return fmr_keys_ ? fmr_keys_->add(key) : nullptr;
}

// Every event from before the mark has been read once the queue is next found empty.
uint64_t Context::mark_events() {
  const Guard guard(mutex_);
  return times_drained_ + is_readable(*async_fd_);
}

bool Context::events_may_predate(uint64_t mark) {
  const Guard guard(mutex_);
  return times_drained_ < mark;
}

void Context::note_event_read() {
  const Guard guard(mutex_);
  times_drained_ += !is_readable(*async_fd_);
}

void free_context(ibv_context* context) {
  Dispose{}(&Context::of(context));
  kernel::delete_context(*context);
}

int query_device(ibv_context* context, const ibv_query_device_ex_input* input,
                 ibv_device_attr_ex* attr, size_t attr_bytes) {
  if (const int error =
          ibv_cmd_query_device_any(context, input, attr, attr_bytes, nullptr, nullptr)) {
    return checked(context, error, "query the device");
  }
  const unsigned kernel_flags = attr->orig_attr.device_cap_flags;
  Context::of(context).abilities().correct(attr->orig_attr);
  if (attr_bytes > offsetof(ibv_device_attr_ex, device_cap_flags_ex)) {
    attr->device_cap_flags_ex &= ~uint64_t{kernel_flags ^ attr->orig_attr.device_cap_flags};
  }
  return 0;
}

int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr) {
  if (const int error = kernel::query_port_in_place(*context, port, attr)) {
    return checked(context, error, "query the port");
  }
  Context& device = Context::of(context);
  device.abilities().correct(*attr);
  if (device.soft_verbs()) device.guest_rdma.correct(context, port, *attr);
  return 0;
}

}  // namespace mana
