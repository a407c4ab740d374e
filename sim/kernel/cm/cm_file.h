// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// /dev/infiniband/rdma_cm: an event channel, whose commands are writes.
#pragma once

#include "sim/kernel/cm/manager.h"
#include "sim/kernel/core/file.h"

namespace mana::sim::kernel {

class CmFile final : public File {
 public:
  CmFile(FileId id, Machine& machine, ConnectionManager& manager)
      : File(id), machine_(machine), manager_(manager), channel_{{machine.host, id}} {}

  void write(Call& call, UserRange data) override;
  void silence() override { channel_.events.close(); }
  void release() override;

 private:
  struct Command;
  struct Handler;
  static const Handler* find_handler(uint32_t code);

  CmId& own_id(Call& call, uint32_t number) const;
  CmId& live_id(Call& call, uint32_t number) const;

  void create_id(Command& command);
  void destroy_id(Command& command);
  void migrate_id(Command& command);
  void set_option(Command& command);
  void get_event(Command& command);
  void bind_ip(Command& command);
  void bind(Command& command);
  void listen(Command& command);
  void resolve_ip(Command& command);
  void resolve_address(Command& command);
  void resolve_route(Command& command);
  void query_route(Command& command);
  void query(Command& command);
  void init_qp_attr(Command& command);
  void connect(Command& command);
  void accept(Command& command);
  void reject(Command& command);
  void notify(Command& command);
  void disconnect(Command& command);

  Machine& machine_;
  ConnectionManager& manager_;
  CmChannel channel_;
};

}  // namespace mana::sim::kernel
