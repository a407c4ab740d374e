// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/queue_pair.h"

namespace mana {

void QueuePair::fail(void (*fence_all_threads)()) {
  send.tracker().mark_stopped();
  recv.tracker().mark_stopped();
  send.fail();
  recv.fail();
  fence_all_threads();
  send.alert_if_busy();
  recv.alert_if_busy();
}

void QueuePair::reset() {
  send.close();
  recv.close();
  send_cq_.reset(send.tracker());
  recv_cq_.reset(recv.tracker());
  send.rewind();
}

}  // namespace mana
