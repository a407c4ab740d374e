// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/layout.h"

#include <cstdlib>
#include <cstring>
#include <optional>

#include "providers/mana/kernel/symbols.h"
#include "uapi/mana_abi.h"

namespace mana::kernel {
namespace {

using Slot = std::optional<size_t>;

// The structures that libibverbs is given to try are far larger than any release's.
constexpr size_t kTrialBytes = 4096;

template <class T>
T read_at(const void* base, ptrdiff_t offset) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(base) + offset, sizeof value);
  return value;
}

// Calls a public function of libibverbs itself, past any tool that wraps it.
template <class Signature, class... Arguments>
auto call_verb(const char* name, Arguments... arguments) {
  const driver::Function<Signature> verb{find_symbol(name)};
  return verb.address ? verb(arguments...) : decltype(verb(arguments...)){};
}

// A context of no device, on which to see what libibverbs does with an operation table.
class TrialContext {
 public:
  TrialContext() {
    // With a reference of our own, libibverbs never tries to free the device.
    device_.references = 1;
    verbs_ = _verbs_init_and_alloc_context(&device_, -1, kTrialBytes, 0, uapi::kDriverId);
    if (verbs_ && holds_device()) find_context();
  }
  TrialContext(const TrialContext&) = delete;
  TrialContext& operator=(const TrialContext&) = delete;
  ~TrialContext() {
    if (verbs_ && holds_device()) verbs_uninit_context(verbs_);
    std::free(verbs_);
  }

  // Gives 0 unless the library made a context of the form that we know.
  size_t context_offset() const { return offset_; }

  // The slot that verbs_set_ops copies to a public field, this far from the ibv_context.
  Slot slot_copied_to(ptrdiff_t field) {
    if (field < -ptrdiff_t(offset_)) return {};
    for (const void*& entry : table_) entry = &entry;
    verbs_set_ops(verbs_, table_.data());
    const auto* copy = read_at<const void*>(context(), field);
    for (size_t slot = 0; slot < table_.size(); ++slot) {
      if (table_[slot] == copy) return slot;
    }
    return {};
  }

  // The slot that `verb` calls, if it calls only one.
  Slot slot_called_by(void (*verb)(ibv_context*)) {
    static constinit bool called = false;
    void* (*const ignore)() = []() -> void* { return nullptr; };
    void* (*const notice)() = []() -> void* {
      called = true;
      return nullptr;
    };
    Slot found;
    for (size_t slot = 0; slot < table_.size(); ++slot) {
      table_.fill(reinterpret_cast<void*>(ignore));
      table_[slot] = reinterpret_cast<void*>(notice);
      verbs_set_ops(verbs_, table_.data());
      called = false;
      verb(context());
      if (called && found) return {};
      if (called) found = slot;
    }
    return found;
  }

 private:
  bool holds_device() const { return device_.references == 2; }
  ibv_context* context() const {
    return reinterpret_cast<ibv_context*>(reinterpret_cast<std::byte*>(verbs_) + offset_);
  }

  // The ibv_context ends the structure, and the word before it is the size of the whole.
  void find_context() {
    for (offset_ = sizeof(size_t); offset_ + sizeof(ibv_context) <= kTrialBytes;
         offset_ += alignof(ibv_context)) {
      if (context()->device == &device_ && context()->abi_compat == __VERBS_ABI_IS_EXTENDED &&
          read_at<size_t>(context(), -ptrdiff_t{sizeof(size_t)}) == offset_ + sizeof(ibv_context)) {
        return;
      }
    }
    offset_ = 0;
  }

  driver::Device device_{};
  driver::VerbsContext* verbs_;
  size_t offset_ = 0;
  OperationTable table_{};
};

void call_free_context(ibv_context* context) {
  call_verb<int(ibv_context*)>("ibv_close_device", context);
}

void call_query_port(ibv_context* context) {
  driver::PortAttributes port{};
  call_verb<int(ibv_context*, uint8_t, void*)>("ibv_query_port", context, 1, &port);
}

void call_reg_dmabuf_mr(ibv_context* context) {
  ibv_pd pd{.context = context};
  call_verb<decltype(ibv_reg_dmabuf_mr)>("ibv_reg_dmabuf_mr", &pd, 0, 1, 0, -1, 0);
}

// How the slot of an operation shows. Most are copied to a public field, and some are called by a
// public function. One is neither, and must be the only slot between two that are copied.
struct Evidence {
  Slot find(TrialContext& trial) const {
    if (verb) return trial.slot_called_by(verb);
    const Slot copied = trial.slot_copied_to(field);
    if (!next_field) return copied;
    return copied && trial.slot_copied_to(*next_field) == *copied + 2 ? Slot(*copied + 1) : Slot();
  }

  const char* name;
  size_t offset;  // in driver::Operations
  ptrdiff_t field;
  std::optional<ptrdiff_t> next_field;
  void (*verb)(ibv_context*);
};

// A public field is as far from the ibv_context in every release that has it.
#define MANA_FIELD(field) \
  (ptrdiff_t(offsetof(verbs_context, field)) - ptrdiff_t(offsetof(verbs_context, context)))
#define MANA_EVIDENCE(name, ...) \
  (Evidence{"the slot of " #name, offsetof(driver::Operations, name), __VA_ARGS__})
#define MANA_COPIED(name, field) MANA_EVIDENCE(name, MANA_FIELD(field))
#define MANA_BETWEEN(name, before, after) MANA_EVIDENCE(name, MANA_FIELD(before), MANA_FIELD(after))
#define MANA_CALLED(name, verb) MANA_EVIDENCE(name, 0, {}, verb)

constexpr std::array kEvidence{
    MANA_COPIED(alloc_dm, alloc_dm),
    MANA_COPIED(alloc_mw, context.ops.alloc_mw),
    MANA_COPIED(alloc_parent_domain, alloc_parent_domain),
    MANA_COPIED(alloc_pd, context.ops._compat_alloc_pd),
    MANA_COPIED(alloc_td, alloc_td),
    MANA_COPIED(async_event, context.ops._compat_async_event),
    MANA_COPIED(create_ah, context.ops._compat_create_ah),
    MANA_COPIED(create_cq, context.ops._compat_create_cq),
    MANA_BETWEEN(create_cq_ex, context.ops._compat_create_cq, ibv_create_flow),
    MANA_COPIED(create_qp, context.ops._compat_create_qp),
    MANA_COPIED(create_qp_ex, create_qp_ex),
    MANA_COPIED(create_rwq_ind_table, create_rwq_ind_table),
    MANA_COPIED(create_srq, context.ops._compat_create_srq),
    MANA_COPIED(create_wq, create_wq),
    MANA_COPIED(dealloc_mw, context.ops.dealloc_mw),
    MANA_COPIED(dealloc_pd, context.ops._compat_dealloc_pd),
    MANA_COPIED(dealloc_td, dealloc_td),
    MANA_COPIED(dereg_mr, context.ops._compat_dereg_mr),
    MANA_COPIED(destroy_ah, context.ops._compat_destroy_ah),
    MANA_COPIED(destroy_cq, context.ops._compat_destroy_cq),
    MANA_COPIED(destroy_qp, context.ops._compat_destroy_qp),
    MANA_COPIED(destroy_rwq_ind_table, destroy_rwq_ind_table),
    MANA_COPIED(destroy_srq, context.ops._compat_destroy_srq),
    MANA_COPIED(destroy_wq, destroy_wq),
    MANA_CALLED(free_context, call_free_context),
    MANA_COPIED(free_dm, free_dm),
    MANA_COPIED(modify_qp, context.ops._compat_modify_qp),
    MANA_COPIED(modify_srq, context.ops._compat_modify_srq),
    MANA_COPIED(poll_cq, context.ops.poll_cq),
    MANA_COPIED(post_recv, context.ops.post_recv),
    MANA_COPIED(post_send, context.ops.post_send),
    MANA_COPIED(post_srq_recv, context.ops.post_srq_recv),
    MANA_COPIED(query_device_ex, query_device_ex),
    MANA_CALLED(query_port, call_query_port),
    MANA_COPIED(query_qp, context.ops._compat_query_qp),
    MANA_COPIED(query_srq, context.ops._compat_query_srq),
    MANA_COPIED(reg_dm_mr, reg_dm_mr),
    MANA_CALLED(reg_dmabuf_mr, call_reg_dmabuf_mr),
    MANA_COPIED(reg_mr, context.ops._compat_reg_mr),
    MANA_COPIED(req_notify_cq, context.ops.req_notify_cq),
    MANA_COPIED(resize_cq, context.ops._compat_resize_cq),
};

consteval bool covers_every_operation() {
  for (size_t i = 0; i < kEvidence.size(); ++i) {
    if (kEvidence[i].offset != i * sizeof(void*)) return false;
  }
  return kEvidence.size() == driver::kOperationCount;
}
static_assert(covers_every_operation());

// The mask is the only word whose bit makes ibv_qp_to_qp_ex answer. Gives 0 if there is no such
// word within a driver::Qp.
size_t find_qp_mask() {
  alignas(ibv_qp_ex) uint32_t words[kTrialBytes / sizeof(uint32_t)]{};
  const auto answers = [&] {
    return call_verb<void*(void*)>("ibv_qp_to_qp_ex", words) == static_cast<void*>(words);
  };
  if (answers()) return 0;
  for (size_t offset = driver::Qp::kLaterBuildersOffset;
       offset + driver::Qp::kPrivateBytes <= driver::Qp::kBytes; offset += sizeof(void*)) {
    words[offset / sizeof(uint32_t)] = driver::Qp::kHasBuilders;
    if (answers()) return offset;
  }
  return 0;
}

}  // namespace

const char* Layout::measure() {
  TrialContext trial;
  context_offset = trial.context_offset();
  if (context_offset == 0) return "the layout of a context";

  for (size_t i = 0; i < kEvidence.size(); ++i) {
    const Slot slot = kEvidence[i].find(trial);
    // Slots out of order would mean that a field or a verb is not what we take it for.
    if (!slot || (i > 0 && *slot <= slots[i - 1])) return kEvidence[i].name;
    slots[i] = uint8_t(*slot);
  }

  qp_mask_offset = find_qp_mask();
  return qp_mask_offset == 0 ? "the layout of a QP" : nullptr;
}

}  // namespace mana::kernel
