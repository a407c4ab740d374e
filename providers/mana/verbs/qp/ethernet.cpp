// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/ethernet.h"

#include <algorithm>

namespace mana {
namespace {

constexpr uint32_t kMaxTableBits = 13;  // the kernel's limit

template <class Object, class Request>
int refuse_post(Object*, Request* wr, Request** bad_wr) {
  *bad_wr = wr;
  return EOPNOTSUPP;
}

struct Wq : ibv_wq {
  Wq(ibv_context* owner, const ibv_wq_init_attr& attr)
      : ibv_wq{.post_recv = refuse_post},
        domain(static_cast<Pd*>(attr.pd)),
        queue(owner, attr.cq) {}

  Use<Pd> domain;
  EthernetQueue queue;
};

struct IndirectionTable : ibv_rwq_ind_table {
  OwnedArray<ibv_wq*> wqs;
  uint32_t count;
};

bool names_table(const ibv_qp_init_attr_ex& attr) {
  return attr.comp_mask & IBV_QP_INIT_ATTR_IND_TABLE;
}

}  // namespace

EthernetQueue::EthernetQueue(ibv_context* context, ibv_cq* completions)
    : cq(completions ? &Cq::of(completions) : nullptr), memory(Context::of(context).allocators()) {}

int EthernetQueue::allocate(ibv_context* context, uint32_t max_wr, uint32_t max_sges) {
  const kernel::Abilities& abilities = Context::of(context).abilities();
  if (!abilities.ethernet) return refuse(context, EOPNOTSUPP, "raw queues need the manae device");
  if (!memory.external() || !cq) {
    return refuse(context, EINVAL, "a raw queue needs a CQ and manadv's buffer allocators");
  }
  if (max_wr > abilities.max_depth || max_sges > gdma::kMaxEthernetSges) {
    return refuse(context, EINVAL, "a raw queue has at most %u requests of %u SGEs",
                  abilities.max_depth, gdma::kMaxEthernetSges);
  }
  depth = max_wr;
  const uint64_t wqe_bytes = gdma::wqe_bytes(gdma::kSmallOobEnd, max_sges);
  return checked(context, memory.allocate(gdma::ring_bytes(max_wr * wqe_bytes)),
                 "allocate the ring");
}

EthernetQp::EthernetQp(const ibv_qp_init_attr_ex& attr)
    : Qp{{refuse_post, refuse_post}, {}},
      pd_(&Pd::of(attr.pd)),
      send_(attr.pd->context, names_table(attr) ? nullptr : attr.send_cq) {}

int EthernetQp::open(ibv_qp_init_attr_ex& attr) {
  ibv_context* context = pd_->context;
  constexpr uint32_t kRss = IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH;
  if (!Context::of(context).abilities().ethernet ||
      (attr.comp_mask & ~(IBV_QP_INIT_ATTR_PD | kRss))) {
    return refuse(context, EOPNOTSUPP, "raw QPs need the manae device, and take no option but RSS");
  }
  if (!pd_->is_parent_domain()) {
    return refuse(context, EINVAL, "a raw QP needs a parent domain whose pd_context is its port");
  }
  const auto port = uint32_t(reinterpret_cast<uintptr_t>(pd_->user_data()));
  if (!(attr.comp_mask & kRss)) return open_sender(attr, port);
  if ((attr.comp_mask & kRss) != kRss || !attr.rwq_ind_tbl) {
    return refuse(context, EINVAL, "RSS needs both a hash and a table");
  }
  return open_rss(attr, port);
}

int EthernetQp::open_sender(const ibv_qp_init_attr_ex& attr, uint32_t port) {
  if (const int error = send_.allocate(pd_->context, attr.cap.max_send_wr, attr.cap.max_send_sge)) {
    return error;
  }
  if (!attr.recv_cq) return refuse(pd_->context, EINVAL, "a raw QP needs both CQs");
  const ibv_qp_init_attr request{attr.qp_context, attr.send_cq, attr.recv_cq,   attr.srq,
                                 attr.cap,        attr.qp_type, attr.sq_sig_all};
  uapi::RawQpResponse response{};
  if (const int error = kernel::create_qp(*pd_, qp_base, request,
                                          {send_.address(), send_.size_bytes(), port}, response)) {
    return checked(pd_->context, error, "create the raw QP");
  }
  send_.id = response.sqid;
  send_.cq->set_ethernet_id(response.cqid);
  tx_vp_offset_ = response.tx_vp_offset;
  return 0;
}

int EthernetQp::open_rss(ibv_qp_init_attr_ex& attr, uint32_t port) {
  const ibv_rx_hash_conf& hash = attr.rx_hash_conf;
  if (hash.rx_hash_key_len != uapi::kRssKeyBytes || !hash.rx_hash_key) {
    return refuse(pd_->context, EINVAL, "the RSS key must have %u bytes", uapi::kRssKeyBytes);
  }
  uapi::RssQpCommand command{.rx_hash_fields_mask = hash.rx_hash_fields_mask,
                             .rx_hash_function = hash.rx_hash_function,
                             .rx_hash_key_len = hash.rx_hash_key_len,
                             .port = port};
  std::copy_n(hash.rx_hash_key, uapi::kRssKeyBytes, command.rx_hash_key);
  uapi::RssQpResponse response{};
  if (const int error = kernel::create_rss_qp(*this, attr, command, response)) {
    return checked(pd_->context, error, "create the RSS QP");
  }
  const auto& table = static_cast<IndirectionTable&>(*attr.rwq_ind_tbl);
  for (uint32_t i = 0; i < std::min(table.count, uapi::kMaxRssEntries); ++i) {
    EthernetQueue& queue = static_cast<Wq*>(table.wqs[i])->queue;
    queue.id = response.entries[i].wqid;
    queue.cq->set_ethernet_id(response.entries[i].cqid);
  }
  return 0;
}

int EthernetQp::close() {
  return destroy_in_kernel(qp_base, "destroy the QP");
}

manadv_qp EthernetQp::describe() const {
  return {.sq_buf = send_.memory.bytes().data(),
          .sq_count = send_.depth,
          .sq_size = send_.size_bytes(),
          .sq_id = send_.id,
          .tx_vp_offset = tx_vp_offset_,
          .db_page = Context::of(qp_base.context).doorbell_address()};
}

ibv_wq* create_wq(ibv_context* context, ibv_wq_init_attr* attr) {
  const auto open = [&](Wq& wq) {
    if (const int error = wq.queue.allocate(context, attr->max_wr, attr->max_sge)) return error;
    if (!attr->pd) return refuse(context, EINVAL, "a WQ needs a PD");
    return checked(
        context,
        kernel::create_wq(*context, wq, *attr, {wq.queue.address(), wq.queue.size_bytes()}),
        "create the WQ");
  };
  return create<Wq>(context, open, context, *attr);
}

int destroy_wq(ibv_wq* wq) {
  return dispose_unless(destroy_in_kernel(*wq, "destroy the WQ"), static_cast<Wq&>(*wq));
}

manadv_rwq describe_wq(ibv_wq* wq) {
  const EthernetQueue& queue = static_cast<Wq*>(wq)->queue;
  return {.buf = queue.memory.bytes().data(),
          .count = queue.depth,
          .size = queue.size_bytes(),
          .wq_id = queue.id,
          .db_page = Context::of(wq->context).doorbell_address()};
}

ibv_rwq_ind_table* create_indirection_table(ibv_context* context,
                                            ibv_rwq_ind_table_init_attr* attr) {
  return create<IndirectionTable>(context, [&](IndirectionTable& table) {
    if (attr->comp_mask) return refuse(context, EOPNOTSUPP, "a table takes no options");
    if (attr->log_ind_tbl_size > kMaxTableBits) {
      return refuse(context, EINVAL, "a table has at most 2^%u entries", kMaxTableBits);
    }
    table.count = 1u << attr->log_ind_tbl_size;
    table.wqs = make_zeroed_array<ibv_wq*>(table.count);
    if (!table.wqs) return refuse(context, ENOMEM, "no memory for the table");
    std::copy_n(attr->ind_tbl, table.count, table.wqs.get());
    return checked(context, kernel::create_indirection_table(*context, table, *attr),
                   "create the table");
  });
}

int destroy_indirection_table(ibv_rwq_ind_table* table) {
  return dispose_unless(
      checked(table->context, ibv_cmd_destroy_rwq_ind_table(table), "destroy the table"),
      static_cast<IndirectionTable&>(*table));
}

}  // namespace mana
