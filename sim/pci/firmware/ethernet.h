// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <vector>

#include "sim/pci/firmware/core.h"
#include "sim/pci/layout/ethernet_commands.h"
#include "sim/pci/network/switch.h"

namespace mana::sim::pci {

// The Ethernet device: its commands and its frames. Each vport receives into one queue, whatever
// hashing the driver asks for.
class Ethernet {
 public:
  Ethernet(Core& core, std::span<SwitchPort> ports);

  bool has_work() const;
  // Moves a bounded number of frames.
  void run();

 private:
  struct Vport {
    SwitchPort* port;
    PageId page = 0;
    bool is_receiving = false;
    uint64_t default_queue = 0;
  };
  struct Lane {
    Lane(Core& core, const CreateWorkQueue& request, Vport& owner);

    Vport& vport;
    RequestQueue requests;
    CompletionRing completions;
  };

  QueryEthernet::Response query(const QueryEthernet& request);
  QueryLink::Response query_link(const QueryLink& request);
  void query_statistics(const QueryStatistics& /*request*/) {}
  QueryVport::Response query_vport(const QueryVport& request);
  ConfigureTransmit::Response configure_transmit(const ConfigureTransmit& request);
  void configure_receive(const ConfigureReceive& request);
  CreateWorkQueue::Response create_queue(const CreateWorkQueue& request);
  void destroy_queue(const DestroyWorkQueue& request);
  void fence(const FenceRecvQueue& request);

  Vport& find_vport(uint64_t handle);
  Lane& find_lane(uint64_t handle, QueueType type);
  Lane* receiving_lane(const Vport& vport) const;
  void transmit(Lane& lane);
  EthernetOutcome send_frame(SwitchPort& port, WqeView wqe, int& segments);
  void receive(Vport& vport);

  Core& core_;
  std::vector<Vport> vports_;  // a handle is an index plus 1
  uint64_t last_handle_ = 0;
  std::map<uint64_t, std::unique_ptr<Lane>> lanes_;
  Frame frame_;
};

}  // namespace mana::sim::pci
