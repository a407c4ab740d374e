// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <initializer_list>
#include <vector>

#include "sim/pci/firmware/core.h"
#include "sim/pci/layout/rdma_commands.h"

namespace mana::sim::pci {

// The RDMA device: its commands, which the adapter carries out, and the adapter's events.
class Rdma {
 public:
  explicit Rdma(Core& core);

  void on_completion(uint32_t cq_id);
  void on_qp_fatal(uint32_t qp_number);

 private:
  struct RingSource {
    RingBuffer QpRequest::*ring;
    uint64_t region;  // 0: the QP has no such ring
  };

  QueryRdma::Response query(const QueryRdma& request);
  Handle open(const OpenRdma& request);
  void close(const CloseRdma& request);
  void configure_gid(const ConfigureGid& request);
  void configure_mac(const ConfigureMac& request);
  CreateCq::Response create_cq(const CreateCq& request);
  void destroy_cq(const DestroyCq& request);
  CreateUdQp::Response create_ud_qp(const CreateUdQp& request);
  CreateUcQp::Response create_uc_qp(const CreateUcQp& request);
  CreateRcQp::Response create_rc_qp(const CreateRcQp& request);
  template <class Request>
  void destroy_qp(const Request& request);
  void modify_qp(const ModifyQp& request, Call& call);
  void query_device_counters(const QueryDeviceCounters& /*request*/) {}
  QueryCounters::Response query_counters(const QueryCounters& request);

  void require_open(uint64_t handle) const;
  QueueIds create_qp(QpRequest qp, const QpParents& parents, const QpSizes& sizes,
                     std::initializer_list<RingSource> rings);
  void publish_addresses();

  Core& core_;
  bool is_open_ = false;
  uint32_t fatal_event_queue_ = 0;
  Mac mac_{};
  std::vector<Gid> gids_;
  std::map<uint32_t, uint32_t> event_queue_of_cq_;
};

}  // namespace mana::sim::pci
