// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The data path of one QP: both queues, their CQs, and the order in which a state change must visit
// them. Changes must not overlap each other; posts and polls may run throughout. No step holds two
// of the posting and polling locks, since applications nest those in either order.
#pragma once

#include "providers/mana/datapath/poll/completion_queue.h"
#include "providers/mana/datapath/post/recv_queue.h"
#include "providers/mana/datapath/post/send_queue.h"

namespace mana {

class QueuePair {
 public:
  QueuePair(const SendQueue::Config& send_config, CompletionQueue& send_cq,
            const RecvQueue::Config& recv_config, CompletionQueue& recv_cq)
      : send(send_config), recv(recv_config), send_cq_(send_cq), recv_cq_(recv_cq) {}

  // Moves to ERR once the adapter has stopped the QP. `fence_all_threads` must act as a memory
  // fence in every thread of the process; see Gate::publish.
  void fail(void (*fence_all_threads)());
  // Moves to RESET once the adapter has.
  void reset();

  bool saw_error() { return send.tracker().saw_error() || recv.tracker().saw_error(); }
  void hold_doorbells(bool hold) { send_cq_.hold_doorbells(send.tracker(), hold); }

  // Whether a poller is still inside the failure handler.
  bool pinned() { return send.tracker().pinned() || recv.tracker().pinned(); }

  SendQueue send;
  RecvQueue recv;

 private:
  CompletionQueue& send_cq_;
  CompletionQueue& recv_cq_;
};

}  // namespace mana
