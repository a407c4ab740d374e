// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/queue_pair.h"

namespace mana {

void QueuePair::fail(void (*fence_all_threads)()) {
  send.tracker().mark_stopped();
  recv.tracker().mark_stopped();
  send.fail();
  recv.fail();
  fence_all_threads();
  if (send.tracker().has_work()) send_cq_.notifier().alert(send.tracker());
  if (recv.tracker().has_work()) recv_cq_.notifier().alert(recv.tracker());
}

void QueuePair::reset() {
  send.close();
  recv.close();
  send_cq_.reset(send.tracker());
  recv_cq_.reset(recv.tracker());
  send.rewind();
}

}  // namespace mana
