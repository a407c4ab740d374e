// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/srq/srq.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>

namespace mana {
namespace {

constexpr uint32_t kMaxDepth = 1 << 16;
constexpr uint64_t kDefaultBudgetBytes = 512 << 10;
constexpr uint64_t kMostSettingBytes = 1 << 30;
// A smaller buffer counts as this much, since each also needs room in the QP's ring and its CQ.
constexpr uint32_t kLeastChargeBytes = 4096;

// Leaves `bytes` alone if the variable is not set.
int read_size_setting(ibv_context* context, const char* name, uint64_t& bytes) {
  const char* text = std::getenv(name);
  if (!text || !*text) return 0;
  const char* end = text + std::strlen(text);
  const auto [rest, error] = std::from_chars(text, end, bytes);
  if (error == std::errc{} && rest == end && bytes != 0 && bytes <= kMostSettingBytes) return 0;
  return refuse(context, EINVAL, "%s is '%s', not a number of bytes from 1 to %" PRIu64, name, text,
                kMostSettingBytes);
}

}  // namespace

// Only memory limits their number, but no program needs more than one for each QP.
void Srq::advertise(ibv_device_attr& device) {
  device.max_srq = device.max_qp;
  device.max_srq_wr = kMaxDepth;
  device.max_srq_sge = device.max_sge;
}

Srq::Srq(ibv_pd* owner)
    : ibv_srq{.context = owner->context,
              .pd = owner,
              .mutex = PTHREAD_MUTEX_INITIALIZER,
              .cond = PTHREAD_COND_INITIALIZER},
      pd_(&Pd::of(owner)),
      queue_(Pd::of(owner).kernel_pd().regions, {report_limit, this}) {}

void Srq::report_limit(void* owner) {
  Srq& srq = *static_cast<Srq*>(owner);
  Context::of(srq.context).events().raise(IBV_EVENT_SRQ_LIMIT_REACHED, srq, srq.limit_event_);
}

int Srq::open(ibv_srq_attr& attr) {
  const Context& device = Context::of(context);
  if (!device.soft_verbs()) {
    return refuse(context, EOPNOTSUPP,
                  "SRQs need the RDMA device, and MANA_SOFT_VERBS not to be 0");
  }
  if (attr.max_wr == 0 || attr.max_wr > kMaxDepth || attr.max_sge > device.abilities().max_sges) {
    return refuse(context, EINVAL, "an SRQ has 1 to %u buffers of up to %u SGEs, not %u of %u",
                  kMaxDepth, device.abilities().max_sges, attr.max_wr, attr.max_sge);
  }
  uint64_t bytes = 0;
  budget_bytes_ = kDefaultBudgetBytes;
  if (const int error = read_size_setting(context, "MANA_SRQ_STAGING_BYTES", budget_bytes_)) {
    return error;
  }
  if (const int error = read_size_setting(context, "MANA_SRQ_BUFFER_BYTES", bytes)) return error;
  if (!queue_.allocate(attr.max_wr, std::max(attr.max_sge, 1u))) {
    return refuse(context, ENOMEM, "no memory for the SRQ's buffers");
  }
  attr.max_sge = queue_.max_sges();
  return bytes != 0 ? set_buffer_size(bytes) : 0;
}

int Srq::close() {
  if (in_use()) return refuse(context, EBUSY, "the SRQ still serves a QP");
  Context::of(context).events().retire(*this, &limit_event_);
  return 0;
}

int Srq::modify(const ibv_srq_attr& attr, int mask) {
  if (mask & ~IBV_SRQ_LIMIT) return refuse(context, EINVAL, "only an SRQ's limit can be changed");
  if (!mask) return 0;
  if (attr.srq_limit > queue_.depth()) {
    return refuse(context, EINVAL, "srq_limit is %u, above %u", attr.srq_limit, queue_.depth());
  }
  queue_.set_limit(attr.srq_limit);
  return 0;
}

[[gnu::cold, gnu::noinline]] int Srq::finish_post(int error, ibv_recv_wr* wr,
                                                  ibv_recv_wr** bad_wr) {
  while (error == EMSGSIZE) {
    const Guard guard(mutex_);
    error = make_room_for(wr);
    if (error == 0) error = queue_.post(wr);
  }
  if (error) *bad_wr = wr;
  return error;
}

// A posted staging buffer cannot be recalled, so a larger buffer is refused here. Otherwise a
// message that fits it would fail the QP later.
int Srq::make_room_for(const ibv_recv_wr* list) {
  const uint64_t most = Context::of(context).abilities().max_message_bytes;
  const auto size_of = [&](const ibv_recv_wr& wr) {
    const bool valid = uint32_t(wr.num_sge) <= queue_.max_sges();
    return valid ? std::min(total_length({wr.sg_list, size_t(wr.num_sge)}), most) : 0;
  };
  uint64_t bytes = std::max<uint64_t>(buffer_bytes_, size_of(*list));
  if (staged_count_ == 0) {
    for (uint32_t left = queue_.depth(); list && left != 0; list = list->next, --left) {
      bytes = std::max(bytes, size_of(*list));
    }
  } else if (bytes > buffer_bytes_) {
    return refuse(context, EINVAL,
                  "a buffer of %" PRIu64
                  " bytes came after the SRQ's QPs were given staging for %u; "
                  "post the largest first, or set MANA_SRQ_BUFFER_BYTES",
                  bytes, buffer_bytes_);
  }
  return set_buffer_size(bytes);
}

// Buffers are accepted only once every QP that can receive has its staging.
int Srq::set_buffer_size(uint64_t bytes) {
  constexpr uint64_t kLineMask = cpu::kCacheLineBytes - 1;
  const uint64_t most = Context::of(context).abilities().max_message_bytes;
  const uint32_t previous_bytes = std::exchange(
      buffer_bytes_, uint32_t((std::clamp<uint64_t>(bytes, 1, most) + kLineMask) & ~kLineMask));
  while (!unstaged_.empty()) {
    if (const int error = (*unstaged_.begin()).stage()) {
      if (staged_count_ == 0) buffer_bytes_ = previous_bytes;
      return error;
    }
  }
  queue_.accept_buffers_below(buffer_bytes_ >= most ? UINT64_MAX : uint64_t{buffer_bytes_} + 1);
  return 0;
}

// Twice the SRQ's depth takes any burst that the SRQ itself could, although used buffers go back
// late.
uint32_t Srq::staging_count() const {
  const uint64_t affordable = budget_bytes_ / std::max(buffer_bytes_, kLeastChargeBytes);
  const uint32_t most = std::min(2 * queue_.depth(), Context::of(context).abilities().max_depth);
  return uint32_t(std::clamp<uint64_t>(affordable, 1, most));
}

uint32_t Srq::staging_depth() {
  const Guard guard(mutex_);
  return staging_count();
}

Srq::Membership::Membership(ibv_srq* srq, Pd& pd, RecvQueue& queue, Notifier& notifier,
                            uint32_t depth)
    : receiver_(of(srq).queue_, queue, notifier), srq_(&of(srq)), pd_(pd), depth_(depth) {}

int Srq::Membership::prepare() {
  const Guard guard(srq_->mutex_);
  if (srq_->buffer_bytes_ != 0) return stage();
  srq_->unstaged_.push_back(*this);
  return 0;
}

int Srq::Membership::stage() {
  const uint32_t size_bytes = srq_->buffer_bytes_;
  const uint32_t count = std::min(srq_->staging_count(), depth_);
  auto& [pages, mr] = staging_.emplace();
  int error = checked(pd_.context,
                      pages.allocate(&pd_, DomainPages::Resource::kQp, size_t{count} * size_bytes),
                      "allocate the QP's staging buffers");
  if (error == 0) error = mr.open(pd_, pages.bytes(), IBV_ACCESS_LOCAL_WRITE);
  if (error) {
    staging_.reset();
    return error;
  }
  ++srq_->staged_count_;
  List<Membership>::remove(*this);
  receiver_.supply(
      {reinterpret_cast<uintptr_t>(pages.bytes().data()), mr.lkey(), size_bytes, count});
  return 0;
}

void Srq::Membership::stop_waiting() {
  const Guard guard(srq_->mutex_);
  List<Membership>::remove(*this);
}

void Srq::Membership::release() {
  const Guard guard(srq_->mutex_);
  List<Membership>::remove(*this);
  if (!staging_) return;
  receiver_.supply({});
  --srq_->staged_count_;
  staging_.reset();
}

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) {
  return create<Srq>(
      pd->context, [&](Srq& srq) { return srq.open(attr->attr); }, pd);
}

int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  return Srq::of(srq).modify(*attr, mask);
}

int query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
  *attr = Srq::of(srq).query();
  return 0;
}

int destroy_srq(ibv_srq* srq) {
  return dispose_unless(Srq::of(srq).close(), Srq::of(srq));
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  return Srq::of(srq).post(wr, bad_wr);
}

}  // namespace mana
