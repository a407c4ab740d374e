// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The commands that carry a payload of mana_ib's, or need buffers. Each gives 0 or an errno.
#pragma once

#include <span>

#include "providers/mana/kernel/driver.h"
#include "uapi/mana_abi.h"
#include "uapi/mana_proposed.h"

namespace mana::kernel {

int get_context(ibv_context& context, uapi::ContextResponse& response);
// A file of asynchronous events. Those of the device and its ports go to every such file.
int open_event_file(ibv_context& context, int& fd);
int query_port(ibv_context& context, uint8_t port, ibv_port_attr& attr);
// For a structure that libibverbs supplied, which has the library's size and not our header's.
int query_port_in_place(ibv_context& context, uint8_t port, ibv_port_attr* attr);

// A kernel without PD numbers is sent no flags.
int alloc_pd(ibv_context& context, ibv_pd& pd, bool numbered, uint32_t flags,
             uapi::PdResponse& response);
int reg_mr(ibv_pd& pd, void* address, size_t length, uint64_t iova, int access, driver::Mr& mr);
int alloc_mw(ibv_pd& pd, ibv_mw_type type, ibv_mw& mw);

// The kernel calls each ring of CQEs a CQ, and its events carry the address of `cq`.
struct CqRequest {
  ibv_cq& cq;
  ibv_context& context;
  ibv_comp_channel* channel;
  uint32_t vector;
  void* ring;
  uint32_t entries;
  bool rnic;
};
struct CreatedCq {
  uint32_t handle;
  uint32_t id;
};
int create_cq(const CqRequest& request, CreatedCq& created);
// A further ring whose events name the same CQ, which libibverbs cannot express.
int add_cq_ring(const CqRequest& request, CreatedCq& created);

// libibverbs' own commands would wait for the acknowledgement of events that we have read from the
// kernel and the program has not. These only subtract the events that the kernel gave out from the
// object's count of acknowledgements, and soft::Events::retire() must follow.
int remove_cq_ring(ibv_cq& cq, uint32_t handle);
int destroy(ibv_qp& qp);
int destroy(ibv_wq& wq);

// An RC command without flags goes out in the short form that every kernel knows.
int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const uapi::RcQpCommand& command, uapi::RcQpResponse& response);
int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const uapi::UcQpCommand& command, uapi::UcQpResponse& response);
int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const uapi::proposed::UdQpCommand& command, uapi::proposed::UdQpResponse& response);
int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const uapi::RawQpCommand& command, uapi::RawQpResponse& response);
int create_rss_qp(driver::Qp& qp, ibv_qp_init_attr_ex& attr, const uapi::RssQpCommand& command,
                  uapi::RssQpResponse& response);
int modify_qp(ibv_qp& qp, ibv_qp_attr attr, int mask);

int create_wq(ibv_context& context, ibv_wq& wq, ibv_wq_init_attr& attr,
              const uapi::WqCommand& command);
int create_indirection_table(ibv_context& context, ibv_rwq_ind_table& table,
                             ibv_rwq_ind_table_init_attr& attr);

// PROPOSED, and in no kernel.
struct CreatedFmr {
  uint32_t handle;
  uint32_t lkey;
  uint32_t rkey;
};
int query_proposals(ibv_context& context, uapi::proposed::QueryResponse& response);
int alloc_fmr(ibv_pd& pd, uint32_t max_pages, CreatedFmr& created);
int free_fmr(ibv_context& context, uint32_t handle);
int query_dma_addresses(ibv_mr& mr, std::span<uint64_t> addresses);
int create_ah(ibv_pd& pd, ibv_ah& ah, ibv_ah_attr& attr, uapi::proposed::AhResponse& response);

}  // namespace mana::kernel
