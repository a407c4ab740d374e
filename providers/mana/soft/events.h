// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A context's asynchronous events. Only the kernel can write to its own event file, so a context
// that raises events in software gives the program a socket as async_fd, and relays the kernel's.
//
// The socket holds at most one event. The others wait in the kernel, or in the objects that they
// name. Nothing is therefore allocated, and destroying an object takes back at most one event.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <sys/types.h>

#include <atomic>

#include "providers/mana/datapath/base/list.h"
#include "providers/mana/kernel/threads.h"

namespace mana::soft {

// A member of an object that raises one type of event in software. Events' mutex guards it.
class Event : public Link<Event> {
  friend class Events;

  ib_uverbs_async_event_desc record_{};
  uint32_t waiting_ = 0;  // raised, and not yet offered to the program
  uint32_t offered_ = 0;
  bool retired_ = false;
};

class Events {
 public:
  explicit Events(ibv_context& context) : context_(context) {}
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events();

  // Until this succeeds, the program reads the kernel's file itself. Gives 0 or an errno.
  int start_relay();
  // A forked child shares its parent's events until it calls this, which it must before it creates
  // objects of its own. In any other process it does nothing. Gives 0 or an errno.
  int part_from_parent();

  // Any thread may raise an event, under any lock: this waits only for calls that do not sleep.
  // async_fd is readable when it returns.
  void raise(ibv_event_type type, ibv_qp& qp, Event& event) { enqueue(type, &qp, event); }
  void raise(ibv_event_type type, ibv_srq& srq, Event& event) { enqueue(type, &srq, event); }

  // The last step before an object is freed, after the kernel has destroyed its own. Takes back
  // the unread events and waits until the program has acknowledged the others, so no lock may be
  // held. `event` is the object's, if it has one; raising it afterwards does nothing.
  void retire(ibv_qp& qp, Event* event = nullptr) { retire_queue(qp, event); }
  void retire(ibv_srq& srq, Event* event = nullptr) { retire_queue(srq, event); }
  void retire(ibv_wq& wq, Event* event = nullptr) { retire_queue(wq, event); }
  void retire(ibv_cq& cq) {
    await_acknowledgements(&cq, nullptr, cq.mutex, cq.cond, cq.async_events_completed);
    await_acknowledgements(nullptr, nullptr, cq.mutex, cq.cond, cq.comp_events_completed);
  }

  // Offers the next event, if the program has read the previous one.
  void advance();
  // Whether the program has yet to read some event that the kernel has raised.
  bool kernel_has_unread();

 private:
  enum class Stage : uint8_t { kNone, kUnsent, kSent };

  bool relaying() const;
  int connect_program();
  void enqueue(ibv_event_type type, const void* object, Event& event);
  template <class Queue>
  void retire_queue(Queue& queue, Event* event) {
    await_acknowledgements(&queue, event, queue.mutex, queue.cond, queue.events_completed);
  }
  int32_t withdraw(const void* object, Event* event);
  void await_acknowledgements(const void* object, Event* event, pthread_mutex_t& mutex,
                              pthread_cond_t& acknowledged, uint32_t& count);

  // These need the mutex.
  void offer_next();
  bool offer_is_unread();
  bool take_from_kernel();
  bool take_from_queue();
  void pass_on_end();

  ibv_context& context_;
  std::atomic<pid_t> relaying_process_{0};  // 0 if there is no relay
  int kernel_fd_ = -1;
  int sending_fd_ = -1;  // the other end of async_fd
  kernel::Mutex parting_mutex_;

  kernel::Mutex mutex_;  // guards the rest; no other lock is taken under it
  List<Event> queue_;
  ib_uverbs_async_event_desc offer_{};
  Stage stage_ = Stage::kNone;
  bool offer_is_kernels_ = false;
  bool kernel_ended_ = false;  // its file has given its last event, and now gives EIO
  bool ended_ = false;         // the program has been told so
};

}  // namespace mana::soft
