// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/cq/cq_verbs.h"

#include "providers/mana/verbs/cq/cq.h"

namespace mana {
namespace {

// A batch takes one completion at a time, so ending it early loses none. The functions that take
// one end by giving up the queue's lock.
template <bool kShared>
MANA_INLINE int show_and_unlock(Cq& cq, ibv_wc_status status) {
  if constexpr (kShared) cq.queue().lock().unlock();
  cq.wr_id = cq.current().wr_id;
  cq.status = status;
  return 0;
}

[[gnu::noinline]] int take_any_and_unlock(Cq& cq) {
  CompletionQueue& queue = cq.queue();
  Completions out{&cq.current(), 1};
  const int error = queue.take_from_healthy_qps(out) ? 0 : queue.take_from_any_qp(out);
  if (out.full()) return show_and_unlock<true>(cq, cq.current().status);
  queue.lock().unlock();
  return error ? error : ENOENT;
}

// Each shortcut is a function of its own, so that neither pays for the other's registers.
template <bool kShared, bool (CompletionQueue::*kShortcut)(ibv_wc&)>
[[gnu::noinline]] int take_and_unlock(Cq& cq) {
  if (!(cq.queue().*kShortcut)(cq.current())) return take_any_and_unlock(cq);
  return show_and_unlock<kShared>(cq, IBV_WC_SUCCESS);
}

template <bool kShared>
MANA_INLINE int take_next(ibv_cq_ex* verbs) {
  Cq& cq = Cq::of(verbs);
  if constexpr (kShared) cq.queue().lock().lock();
  return cq.queue().wants_attention()
             ? take_and_unlock<kShared, &CompletionQueue::take_one_of_several>(cq)
             : take_and_unlock<kShared, &CompletionQueue::take_sole_completion>(cq);
}

[[gnu::noinline]] int next_shared_poll(ibv_cq_ex* verbs) {
  return Cq::of(verbs).queue().work() == 0 ? ENOENT : take_next<true>(verbs);
}

// A batch that fails to start is not ended, and must give up the lock itself.
[[gnu::noinline]] int start_shared_batch(ibv_cq_ex* verbs) {
  SpinLock& lock = Cq::of(verbs).batch_lock();
  lock.lock();
  const int error = next_shared_poll(verbs);
  if (error) lock.unlock();
  return error;
}

template <int (*kStart)(ibv_cq_ex*)>
int start_poll(ibv_cq_ex* verbs, ibv_poll_cq_attr* attr) {
  const CompletionQueue& queue = Cq::of(verbs).queue();
  const uint32_t unknown = MANA_LIKELY(attr) ? attr->comp_mask : 0;
  if ((queue.work() | unknown) == 0) return ENOENT;
  if (MANA_UNLIKELY(unknown)) return EINVAL;
  return queue.wants_attention() && queue.idle_in_several_rings() ? ENOENT : kStart(verbs);
}

void end_poll(ibv_cq_ex* cq) {
  Cq::of(cq).batch_lock().unlock();
}

template <auto Field, class Result>
Result read_field(ibv_cq_ex* cq) {
  return Cq::of(cq).current().*Field;
}

void offer_batches(ibv_cq_ex& cq, bool shared) {
  cq.start_poll = shared ? start_poll<start_shared_batch> : start_poll<take_next<false>>;
  cq.next_poll = shared ? next_shared_poll : take_next<false>;
  cq.end_poll = end_poll;
  cq.read_opcode = read_field<&ibv_wc::opcode>;
  cq.read_vendor_err = read_field<&ibv_wc::vendor_err>;
  cq.read_byte_len = read_field<&ibv_wc::byte_len>;
  cq.read_imm_data = read_field<&ibv_wc::imm_data>;
  cq.read_qp_num = read_field<&ibv_wc::qp_num>;
  cq.read_src_qp = read_field<&ibv_wc::src_qp>;
  cq.read_wc_flags = read_field<&ibv_wc::wc_flags>;
  cq.read_slid = read_field<&ibv_wc::slid>;
  cq.read_sl = read_field<&ibv_wc::sl>;
  cq.read_dlid_path_bits = read_field<&ibv_wc::dlid_path_bits>;
}

}  // namespace

ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector) {
  const ibv_cq_init_attr_ex attr{
      .cqe = uint32_t(entries), .channel = channel, .comp_vector = uint32_t(vector)};
  return ibv_cq_ex_to_cq(create<Cq>(
      context, [&](Cq& cq) { return cq.open(attr); }, context, nullptr, true));
}

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) {
  const uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
  const bool has_domain = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;
  ibv_pd* domain = has_domain ? attr->parent_domain : nullptr;
  const bool single_threaded = flags || (domain && Pd::of(domain).single_threaded());

  const auto open = [&](Cq& cq) {
    if ((attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
        (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED)) {
      return refuse(context, EOPNOTSUPP, "a CQ can only be single-threaded or in a parent domain");
    }
    if (attr->wc_flags & ~uint64_t{IBV_WC_STANDARD_FLAGS}) {
      return refuse(context, EOPNOTSUPP, "completions have only the standard fields");
    }
    if (has_domain && (!domain || !Pd::of(domain).is_parent_domain())) {
      return refuse(context, EINVAL, "parent_domain is not a parent domain");
    }
    offer_batches(cq, !single_threaded);
    return cq.open(*attr);
  };
  return create<Cq>(context, open, context, domain, !single_threaded);
}

int resize_cq(ibv_cq* cq, int entries) {
  return Cq::of(cq).resize(entries);
}

int destroy_cq(ibv_cq* cq) {
  return dispose_unless(Cq::of(cq).close(), Cq::of(cq));
}

int poll_cq(ibv_cq* cq, int capacity, ibv_wc* completions) {
  return Cq::of(cq).queue().poll(capacity, completions);
}

// The adapter cannot tell solicited completions from others, so both kinds of arming wake for all.
int req_notify_cq(ibv_cq* verbs, int /*solicited_only*/) {
  Cq& cq = Cq::of(verbs);
  if (cq.ethernet()) return cq.read_by_application() ? EOPNOTSUPP : 0;
  if (cq.channel) cq.queue().notifier().arm();
  return 0;
}

}  // namespace mana
