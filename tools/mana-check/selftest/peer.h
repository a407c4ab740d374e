// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/socket.h>

#include "tools/mana-check/base/options.h"
#include "tools/mana-check/selftest/link.h"
#include "tools/mana-check/survey/survey.h"

namespace mana::check {

// The host that the user named. A RoCE v2 GID is an IP address, so the RDMA packets go where the
// TCP connection does, and nothing that arrives on it can send them elsewhere.
class Peer {
 public:
  // Resolves the name and asks the routing table; contacts nobody.
  explicit Peer(const std::string& name);

  Addresses addresses() const;
  Link connect(uint16_t port, std::chrono::seconds patience) const;
  // Listens only on the address that reaches the peer, and turns other hosts away.
  Link accept(uint16_t port) const;

 private:
  sockaddr_storage own_{};
  sockaddr_storage peer_{};
};

}  // namespace mana::check
