// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Holds docs/features.md to what the provider does on each profile.
#include <fcntl.h>
#include <infiniband/manadv.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "tests/contract/simulated/memory_file.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

std::vector<std::string> cells_of(std::string line) {
  std::erase(line, '`');
  std::vector<std::string> cells;
  std::istringstream row(line.substr(1));
  for (std::string cell; std::getline(row >> std::ws, cell, '|');)
    cells.push_back(cell.substr(0, cell.find_last_not_of(' ') + 1));
  return cells;
}

// The rows of the tables that have a column for this profile, by their first cell.
std::map<std::string, std::string> documented_answers() {
  std::map<std::string, std::string> answers;
  std::ifstream page(MANA_FEATURES_PAGE);
  size_t column = 0;
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with('|')) column = 0;
    if (!line.starts_with("| ")) continue;
    const std::vector<std::string> cells = cells_of(line);
    if (column) answers[cells.front()] = cells.at(column);
    if (cells.front() == "Feature")
      column = std::ranges::find(cells, profile_name()) - cells.begin();
  }
  return answers;
}

class Features : public Pair {
 protected:
  // 0 or an errno for each row of the page.
  using Results = std::map<std::string, int>;

  Features() : Pair({.notified = true}) {}

  int try_qp(const QpOptions& options) const {
    return qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, options));
  }
  int try_mr(unsigned access) const {
    return refusal<ibv_dereg_mr>(ibv_reg_mr(a.pd.get(), a.buffer.data(), 64, access));
  }
  int try_cq(uint64_t fields) const {
    ibv_cq_init_attr_ex attr{.cqe = 1, .wc_flags = fields};
    return refusal<ibv_destroy_cq>(ibv_cq_ex_to_cq(ibv_create_cq_ex(device.context(), &attr)));
  }

  Results try_queues() const {
    ibv_ah_attr route = route_to(a.qp.address().gid, {});
    ibv_srq_init_attr srq{.attr = {1, 1}};
    ibv_xrcd_init_attr xrcd{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    const ibv_gid group{.raw = {0xff}};
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    ibv_td_init_attr td{};
    ibv_parent_domain_init_attr parent{.pd = a.pd.get()};
    ibv_qp_rate_limit_attr rate{.rate_limit = 1000};
    ibv_ece ece{};
    const ScopedVariable format("MANA_WQE_FORMAT", "extended");
    return {
        {"RC QP", try_qp({})},
        {"UC QP", try_qp({.type = IBV_QPT_UC})},
        {"UD QP", try_qp({.send_sges = 1, .type = IBV_QPT_UD})},
        {"ibv_create_ah", refusal<ibv_destroy_ah>(ibv_create_ah(a.pd.get(), &route))},
        {"ibv_query_qp", ibv_query_qp(a.qp, &attr, IBV_QP_STATE, &init)},
        {"Inline data", try_qp({.inline_bytes = 1024})},
        {"ibv_wr_*", try_qp({.send_ops = kRcSendOps})},
        {"IBV_WR_SEND_WITH_INV", try_qp({.send_ops = IBV_QP_EX_WITH_SEND_WITH_INV})},
        {"IBV_WR_LOCAL_INV", try_qp({.send_ops = IBV_QP_EX_WITH_LOCAL_INV})},
        {"ibv_alloc_td", refusal<ibv_dealloc_td>(ibv_alloc_td(device.context(), &td))},
        {"ibv_alloc_parent_domain",
         refusal<ibv_dealloc_pd>(ibv_alloc_parent_domain(device.context(), &parent))},
        {"Atomics", try_qp({.send_ops = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD})},
        {"ibv_create_srq", refusal<ibv_destroy_srq>(ibv_create_srq(a.pd.get(), &srq))},
        {"ibv_open_xrcd", refusal<ibv_close_xrcd>(ibv_open_xrcd(device.context(), &xrcd))},
        {"ibv_attach_mcast", ibv_attach_mcast(a.qp, &group, 0)},
        {"ibv_modify_qp_rate_limit", ibv_modify_qp_rate_limit(a.qp, &rate)},
        {"ibv_query_ece", ibv_query_ece(a.qp, &ece)},
    };
  }

  Results try_completions() const {
    ibv_modify_cq_attr moderation{.attr_mask = IBV_CQ_ATTR_MODERATE, .moderate = {8, 8}};
    ibv_counters_init_attr counters{};
    return {
        {"ibv_create_counters",
         refusal<ibv_destroy_counters>(ibv_create_counters(device.context(), &counters))},
        {"ibv_create_cq_ex", try_cq(IBV_WC_STANDARD_FLAGS)},
        {"ibv_resize_cq", ibv_resize_cq(a.send_cq, 5000)},
        {"Solicited-only arming", ibv_req_notify_cq(a.recv_cq, 1)},
        {"Timestamps", try_cq(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)},
        {"ibv_modify_cq", ibv_modify_cq(a.send_cq, &moderation)},
    };
  }

  Results try_memory() const {
    const MemoryFile file(kPageBytes);
    ibv_alloc_dm_attr dm{.length = 64};
    ibv_mw window{.context = device.context(), .pd = a.pd.get(), .type = IBV_MW_TYPE_1};
    ibv_mw_bind unbind{};
    ibv_sge sge = a.buffer.sge();
    const bool reregistered = ibv_rereg_mr(b.buffer.mr(), IBV_REREG_MR_CHANGE_ACCESS, nullptr,
                                           nullptr, 0, kFullAccess) == 0;
    return {
        {"ibv_rereg_mr", reregistered ? 0 : errno},
        {"ibv_reg_mr", try_mr(kFullAccess)},
        {"IBV_ACCESS_ZERO_BASED", try_mr(IBV_ACCESS_ZERO_BASED)},
        {"IBV_ACCESS_MW_BIND", try_mr(IBV_ACCESS_MW_BIND)},
        {"IBV_ACCESS_REMOTE_ATOMIC", try_mr(kFullAccess | IBV_ACCESS_REMOTE_ATOMIC)},
        {"IBV_ACCESS_ON_DEMAND", try_mr(IBV_ACCESS_ON_DEMAND)},
        {"ibv_reg_dmabuf_mr",
         refusal<ibv_dereg_mr>(ibv_reg_dmabuf_mr(a.pd.get(), 0, 64, 0, file.fd(), 0))},
        {"ibv_alloc_dm", refusal<ibv_free_dm>(ibv_alloc_dm(device.context(), &dm))},
        {"ibv_memcpy_to_dm", try_copy_to_dm()},
        {"ibv_alloc_mw", refusal<ibv_dealloc_mw>(ibv_alloc_mw(a.pd.get(), IBV_MW_TYPE_2))},
        {"ibv_bind_mw", ibv_bind_mw(a.qp, &window, &unbind)},
        {"ibv_advise_mr", ibv_advise_mr(a.pd.get(), IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &sge, 1)},
        {"ibv_alloc_null_mr", refusal<ibv_dereg_mr>(ibv_alloc_null_mr(a.pd.get()))},
        {"ibv_import_pd", ibv_import_pd(device.context(), a.pd->handle) ? 0 : errno},
        {"manadv_alloc_pd",
         refusal<ibv_dealloc_pd>(manadv_alloc_pd(device.context(), MANADV_PD_FLAGS_SHORT_PDN))},
        {"Fast registration", manadv_query_fmr(device.context(), nullptr)},
    };
  }

  // In DPDK's order. The later objects need the earlier, so a refusal of those throws.
  static Results try_ethernet() {
    const Device ethernet = profile() == Profile::kOldest ? Device() : Device::ethernet();
    ibv_context* context = ethernet.context();
    manadv_ctx_allocators allocators{[](size_t size, void*) {
                                       return std::memset(std::aligned_alloc(kPageBytes, size), 0,
                                                          size);
                                     },
                                     [](void* memory, void*) { std::free(memory); }};
    check(manadv_set_context_attr(context, MANADV_CTX_ATTR_BUF_ALLOCATORS, &allocators), "manadv");
    const Pd pd = make_pd(ethernet);
    ibv_parent_domain_init_attr port_1{.pd = pd.get(),
                                       .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                       .pd_context = reinterpret_cast<void*>(1)};
    const Pd port(checked(ibv_alloc_parent_domain(context, &port_1), "ibv_alloc_parent_domain"));
    const Cq sends(ethernet, 128);
    const Cq receives(ethernet, 128);
    const Qp raw(ethernet, port.get(), sends, sends, {128, 0, 1, 0, 0, false, IBV_QPT_RAW_PACKET});

    ibv_wq_init_attr wq_attr{nullptr, IBV_WQT_RQ, 128, 1, port.get(), receives};
    ibv_wq* queue = checked(ibv_create_wq(context, &wq_attr), "ibv_create_wq");
    const Owned<ibv_wq, ibv_destroy_wq> wq(queue);
    ibv_rwq_ind_table_init_attr table_attr{.ind_tbl = &queue};
    const Owned<ibv_rwq_ind_table, ibv_destroy_rwq_ind_table> table(
        checked(ibv_create_rwq_ind_table(context, &table_attr), "ibv_create_rwq_ind_table"));
    std::array<uint8_t, 40> key{};
    const ibv_qp_init_attr_ex rss{
        .qp_type = IBV_QPT_RAW_PACKET,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
        .pd = port.get(),
        .rwq_ind_tbl = table.get(),
        .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, key.size(), key.data()}};
    ibv_wq_attr ready{.attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY};
    ibv_flow_attr flow{.size = sizeof flow, .port = 1};
    return {
        {"Raw-packet QP", 0},
        {"ibv_create_wq", 0},
        {"ibv_create_rwq_ind_table", 0},
        {"RSS QP", qp_refusal(rss)},
        {"ibv_modify_wq", ibv_modify_wq(queue, &ready)},
        {"ibv_create_flow", refusal<ibv_destroy_flow>(ibv_create_flow(raw, &flow))},
    };
  }

 private:
  int try_copy_to_dm() const {
    ibv_alloc_dm_attr attr{.length = 64};
    const Owned<ibv_dm, ibv_free_dm> dm(ibv_alloc_dm(device.context(), &attr));
    if (!dm) return errno;
    const int error = ibv_memcpy_to_dm(dm.get(), 0, a.buffer.data(), 64);
    EXPECT_EQ(ibv_memcpy_from_dm(a.buffer.data(), dm.get(), 0, 64), error);
    return error;
  }
};

TEST_F(Features, ThePageSaysWhatEachVerbDoes) {
  std::map<std::string, std::string> answers = documented_answers();
  for (const Results& results : {try_queues(), try_completions(), try_memory(), try_ethernet()}) {
    for (const auto& [row, error] : results) {
      const std::string found = error == 0 ? "yes" : error == EOPNOTSUPP ? "no" : errno_name(error);
      EXPECT_EQ(answers[row], found) << row;
      answers.erase(row);
    }
  }
  for (const auto& [row, answer] : answers) ADD_FAILURE() << "nothing checks the row " << row;
}

// SPDK's target does this on each device, and gives up on all if one refuses.
TEST_F(Features, ALargeIdleCqWorksOnTheEthernetDeviceToo) {
  const Device ethernet = profile() == Profile::kOldest ? Device() : Device::ethernet();
  const Channel channel = make_channel(ethernet);
  const Cq cq(ethernet, 4096, channel.get());
  EXPECT_GE(cq.get()->cqe, 4096);
  cq.arm();
  EXPECT_TRUE(cq.poll().empty());
}

TEST_F(Features, NothingIsAdvertisedThatDoesNotWork) {
  ibv_device_attr_ex extended{};
  ASSERT_EQ(ibv_query_device_ex(device.context(), nullptr, &extended), 0);
  const ibv_device_attr& attr = extended.orig_attr;
  const bool has_fmr = manadv_query_fmr(device.context(), nullptr) == 0;
  EXPECT_EQ(attr.device_cap_flags,
            IBV_DEVICE_RC_RNR_NAK_GEN | (has_fmr ? unsigned{IBV_DEVICE_MEM_MGT_EXTENSIONS} : 0U));
  EXPECT_EQ(static_cast<unsigned>(extended.device_cap_flags_ex) & ~attr.device_cap_flags, 0U);
  EXPECT_EQ(attr.max_mcast_grp | attr.max_mw | attr.max_fmr | attr.atomic_cap, 0);
  EXPECT_EQ(extended.odp_caps.general_caps | extended.completion_timestamp_mask |
                extended.tso_caps.max_tso | extended.cq_mod_caps.max_cq_count,
            0U);
  EXPECT_EQ(attr.max_srq > 0, try_queues().at("ibv_create_srq") == 0);
  EXPECT_EQ(attr.max_ah > 0, try_queues().at("ibv_create_ah") == 0);
}

}  // namespace
}  // namespace mana::test
