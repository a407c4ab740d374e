// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An open device.
#pragma once

#include <infiniband/manadv.h>

#include "providers/mana/datapath/base/doorbell_page.h"
#include "providers/mana/datapath/base/list.h"
#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/datapath/shadow/fmr_state.h"
#include "providers/mana/kernel/abilities.h"
#include "providers/mana/kernel/commands.h"
#include "providers/mana/kernel/driver.h"
#include "providers/mana/kernel/operations.h"
#include "providers/mana/kernel/pages.h"
#include "providers/mana/kernel/threads.h"
#include "providers/mana/soft/events.h"
#include "providers/mana/verbs/guest_rdma.h"
#include "providers/mana/verbs/object.h"

namespace mana {

class DatagramQp;
class RdmaQp;

class Context {
 public:
  // Takes over `cmd_fd`. Gives null and sets errno on failure.
  static ibv_context* open(ibv_device* device, int cmd_fd, const driver::Operations& operations);
  static Context& of(ibv_context* context);

  explicit Context(ibv_context& context) : events_(context) {}

  const kernel::Abilities& abilities() const { return abilities_; }
  // Whether this context offers the verbs that run in software.
  bool soft_verbs() const { return soft_verbs_; }
  soft::Events& events() { return events_; }
  void* doorbell_address() const { return doorbell_.page(); }
  DoorbellPage doorbell() const { return DoorbellPage(doorbell_.page()); }

  manadv_ctx_allocators allocators();
  void set_allocators(const manadv_ctx_allocators& allocators);

  // Only a context that uses FMRs pays for their table. Both give null when memory runs out.
  const FmrKeys* fmr_keys();
  FmrState* add_fmr_key(uint32_t key);

  // Tell whether an event of the kernel's can date from before some moment. mark_events() names the
  // present, and note_event_read() must follow each event that the application reads.
  uint64_t mark_events();
  bool events_may_predate(uint64_t mark);
  void note_event_read();

  // The QPs that must be flushed if the device goes away. Taken before a QP's own mutex.
  kernel::Mutex qps_mutex;
  List<RdmaQp> qps;
  List<DatagramQp> datagram_qps;

  GuestRdma guest_rdma;

 private:
  int start(ibv_context* context);
  int start_soft_verbs(ibv_context* context);

  kernel::Abilities abilities_;
  kernel::DoorbellMapping doorbell_;
  bool soft_verbs_ = false;
  soft::Events events_;

  kernel::Mutex mutex_;
  manadv_ctx_allocators allocators_{};
  Owned<FmrKeys> fmr_keys_;
  uint64_t times_drained_ = 0;  // how often the queue of events has been found empty
};

// For a QP or WQ. Waits for the acknowledgement of its events, so no lock may be held.
template <class Object>
int destroy_in_kernel(Object& object, const char* action, soft::Event* event = nullptr) {
  if (const int error = kernel::destroy(object)) return checked(object.context, error, action);
  Context::of(object.context).events().retire(object, event);
  return 0;
}

void free_context(ibv_context* context);
int query_device(ibv_context* context, const ibv_query_device_ex_input* input,
                 ibv_device_attr_ex* attr, size_t attr_bytes);
int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr);

}  // namespace mana
