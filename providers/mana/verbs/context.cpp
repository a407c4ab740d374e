// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/context.h"

#include "providers/mana/kernel/libibverbs.h"
#include "providers/mana/verbs/srq/srq.h"

namespace mana {

ibv_context* Context::open(ibv_device* device, int cmd_fd, const driver::Operations& operations) {
  ibv_context* context = kernel::new_context(device, cmd_fd);
  if (!context) return nullptr;
  Context* opened = create<Context>(
      context, [&](Context& made) { return made.start(context); }, *context);
  if (!opened) {
    const int error = errno;
    kernel::delete_context(*context);
    errno = error;
    return nullptr;
  }
  kernel::ContextTail::of(*context).owner = opened;
  kernel::set_operations(*context, operations);
  return context;
}

int Context::start(ibv_context* context) {
  uapi::ContextResponse response{};
  if (const int error = kernel::get_context(*context, response)) {
    return checked(context, error, "open the device");
  }
  if (const int error = abilities_.detect(*context, response)) {
    return checked(context, error, "query the device");
  }
  if (const int error = doorbell_.map(context->cmd_fd)) {
    return checked(context, error, "map the doorbell page");
  }
  return abilities_.rdma ? start_soft_verbs(context) : 0;
}

int Context::start_soft_verbs(ibv_context* context) {
  const char* setting = std::getenv("MANA_SOFT_VERBS");
  if (setting && std::strcmp(setting, "0") == 0) return 0;
  if (setting && *setting && std::strcmp(setting, "1") != 0) {
    return refuse(context, EINVAL, "MANA_SOFT_VERBS is '%s', not 0 or 1", setting);
  }
  const int error = events_.start_relay();
  soft_verbs_ = error == 0;
  // A process that is forbidden a thread or a socket can still use all that the adapter does.
  if (error == EAGAIN || error == EPERM) {
    checked(context, error, "start the thread that SRQs and UD in software need");
    return 0;
  }
  return checked(context, error, "start relaying events, which MANA_SOFT_VERBS=0 avoids");
}

Context& Context::of(ibv_context* context) {
  return *static_cast<Context*>(kernel::ContextTail::of(*context).owner);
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
  return times_drained_ + events_.kernel_has_unread();
}

bool Context::events_may_predate(uint64_t mark) {
  const Guard guard(mutex_);
  return times_drained_ < mark;
}

void Context::note_event_read() {
  events_.advance();
  const Guard guard(mutex_);
  times_drained_ += !events_.kernel_has_unread();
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
  if (Context::of(context).soft_verbs()) {
    Srq::advertise(attr->orig_attr);
    attr->orig_attr.max_ah = INT32_MAX;
  }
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
