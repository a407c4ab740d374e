// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Holds the README's comparison with Microsoft's provider to what each provider does. Every row has
// a probe that words its finding as the table should, and the two must be equal.
//
// With --reference it checks Microsoft's column, and otherwise ours.
#include <dlfcn.h>
#include <fmt/format.h>
#include <infiniband/manadv.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <initializer_list>
#include <map>
#include <sstream>
#include <string>

#include "tests/rig/queues.h"
#include "tests/support/domains.h"
#include "tests/support/extended.h"
#include "tests/support/verbs.h"

namespace mana::test {
namespace {

constexpr uint32_t kDepth = 512;
constexpr size_t kListLength = 32;

// A machine with an RC QP that is connected to itself.
struct Loop {
  explicit Loop(const RigOptions& options = {}) : rig(options) { qp.connect_to(qp.address()); }

  bool can_create(const QpOptions& options) const {
    ibv_qp_init_attr_ex attr = init_attributes(pd.get(), cq, cq, options);
    return try_create_qp(attr) != nullptr;
  }
  std::vector<Send> list_of(size_t length, ibv_wr_opcode opcode) const {
    return {length, wr::any(opcode, 0, {buffer.sge()}, buffer.remote())};
  }
  size_t poll_flushed() {
    rig.settle();
    return std::ranges::count(cq.poll(), IBV_WC_WR_FLUSH_ERR, &ibv_wc::status);
  }

  Rig rig;
  Device device = rig.open();
  Pd pd = make_pd(device);
  Buffer buffer{pd.get(), kPageBytes};
  Cq cq{device, 2 * kDepth};
  Qp qp{device, pd.get(), cq, cq, {.send_depth = kDepth}};
};

// For a row that names several features.
std::string yes_or_no(std::initializer_list<bool> offered) {
  const size_t count = std::ranges::count(offered, true);
  if (count == 0) return "no";
  return count == offered.size() ? "yes" : "in part";
}

std::string doorbells_for(ibv_wr_opcode opcode) {
  Loop loop({.doorbells = Doorbells::kRecorded});
  loop.rig.take_doorbells();
  loop.qp.post(loop.list_of(kListLength, opcode));
  return std::to_string(loop.rig.take_doorbells().size());
}

std::string outstanding_reads() {
  const Loop loop({.doorbells = Doorbells::kIgnored});
  const size_t accepted = loop.qp.try_post(loop.list_of(kDepth, IBV_WR_RDMA_READ)).accepted;
  return accepted == kDepth ? "the QP's depth" : std::to_string(accepted);
}

std::string inline_data() {
  constexpr uint32_t kMostBytes = 1024;
  const Loop loop;
  const Qp qp(loop.device, loop.pd.get(), loop.cq, loop.cq, {.inline_bytes = kMostBytes});
  qp.connect_to(qp.address());
  ibv_sge keyless = loop.buffer.sge(0, kMostBytes);
  keyless.lkey = 0;
  qp.post(wr::write(0, {keyless}, loop.buffer.remote(kMostBytes)).inlined());
  const ibv_wc_status status = loop.cq.wait().status;
  if (status == IBV_WC_LOC_PROT_ERR) return "the flag is ignored";
  if (status != IBV_WC_SUCCESS) return ibv_wc_status_str(status);
  return loop.can_create({.inline_bytes = kMostBytes + 1}) ? "more than 1,024 bytes"
                                                           : "up to 1,024 bytes";
}

std::string newer_interfaces() {
  const Loop loop;
  ibv_cq_init_attr_ex cq_attr{.cqe = 1};
  const CqHandle cq(ibv_cq_ex_to_cq(ibv_create_cq_ex(loop.device.context(), &cq_attr)));
  ibv_td_init_attr td_attr{};
  const ThreadDomain domain(ibv_alloc_td(loop.device.context(), &td_attr));
  return yes_or_no(
      {loop.can_create({.send_ops = IBV_QP_EX_WITH_SEND}), cq != nullptr, domain != nullptr});
}

std::string resizing() {
  const Loop loop;
  const Cq cq(loop.device, 1);
  return yes_or_no({ibv_resize_cq(cq, kDepth) == 0});
}

bool flushes_both_queues(bool adapter_reports) {
  sim::AdapterConfig adapter = default_adapter(sim::Profile::kLegacy);
  adapter.behaviour.flush_cqes = adapter_reports;
  Loop loop({.adapter = adapter});
  // Its peer never answers, so the SEND stays outstanding.
  const Qp qp(loop.device, loop.pd.get(), loop.cq, loop.cq);
  loop.qp.move_to(IBV_QPS_RESET);
  qp.connect_to(loop.qp.address());
  qp.post(wr::send(0));
  qp.post(wr::recv(0));
  loop.rig.settle();
  qp.move_to(IBV_QPS_ERR);
  return loop.poll_flushed() == 2;
}

std::string flushing() {
  if (!flushes_both_queues(true)) return "never";
  return flushes_both_queues(false) ? "always" : "only if the adapter reports an error for it";
}

std::string posting_in_error() {
  Loop loop;
  loop.qp.move_to(IBV_QPS_ERR);
  if (loop.qp.try_post(wr::send(0)) == EINVAL) return "gives `EINVAL`";
  return loop.poll_flushed() == 1 ? "is flushed" : "is lost";
}

std::string sending_with_invalidate() {
  const Loop loop;
  return yes_or_no({loop.qp.try_post(wr::send_with_inv(0, {loop.buffer.sge()}, 0)) == 0});
}

std::string extended_format() {
  const Loop loop({.profile = sim::Profile::kExtended, .extended_format = true, .trace = true});
  return yes_or_no(
      {loop.qp.try_post(wr::local_inv(0, 0)) == 0, newest_qp_rings(loop.rig).rollback == nullptr});
}

// Looks the call up as docs/fast-registration.md tells programs to.
bool has_fast_registration(ibv_context* context) {
  void* library = dlopen("libmana.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto query = reinterpret_cast<decltype(&manadv_query_fmr)>(
      dlvsym(checked(library, "dlopen"), "manadv_query_fmr", "MANA_FMR_1.0"));
  dlclose(library);
  return query && query(context, nullptr) == 0;
}

std::string proposals_on(sim::Profile profile) {
  const Loop loop({.profile = profile});
  return yes_or_no({has_fast_registration(loop.device.context())});
}

std::string shared_queues() {
  const Loop loop;
  ibv_srq_init_attr attr{.attr = {1, 1}};
  const Owned<ibv_srq, ibv_destroy_srq> srq(ibv_create_srq(loop.pd.get(), &attr));
  return srq ? "in software" : "no";
}

std::string datagrams() {
  const Loop loop({.profile = sim::Profile::kExtended});
  return loop.can_create({.send_sges = 1, .type = IBV_QPT_UD}) ? "in software" : "no";
}

std::string proposals() {
  std::string stock = proposals_on(sim::Profile::kExtended);
  const std::string proposed = proposals_on(sim::Profile::kProposed);
  if (stock == proposed) return stock;
  return stock == "no" && proposed == "yes" ? "on a proposed kernel interface" : "in part";
}

// Cells by the first cell of their row.
using Column = std::map<std::string, std::string>;

Column observed_column() {
  return {
      {"Doorbells for a list of 32 WRITEs", doorbells_for(IBV_WR_RDMA_WRITE)},
      {"Doorbells for a list of 32 READs", doorbells_for(IBV_WR_RDMA_READ)},
      {"Outstanding READs of one SGE", outstanding_reads()},
      {"Inline data", inline_data()},
      {"`ibv_wr_*`, `ibv_cq_ex`, lock-free thread domains", newer_interfaces()},
      {"`ibv_resize_cq`", resizing()},
      {"A queue is flushed in ERR", flushing()},
      {"A request posted in ERR", posting_in_error()},
      {"`IBV_WR_SEND_WITH_INV`", sending_with_invalidate()},
      {"Local invalidation, and the adapter's extended request format", extended_format()},
      {"Shared receive queues", shared_queues()},
      {"UD", datagrams()},
      {"Fast registration", proposals()},
  };
}

Column documented_column(size_t index) {
  std::ifstream readme(MANA_README);
  Column column;
  bool in_section = false;
  for (std::string line; std::getline(readme, line);) {
    if (line.starts_with("## ")) in_section = line == "## Compared with Microsoft's provider";
    if (!in_section || !line.starts_with("| ") || line.starts_with("| |")) continue;
    std::vector<std::string> cells;
    std::istringstream row(line.substr(1));
    for (std::string cell; std::getline(row >> std::ws, cell, '|');)
      cells.push_back(cell.substr(0, cell.find_last_not_of(' ') + 1));
    column[cells.front()] = cells.at(index);
  }
  return column;
}

bool table_holds(bool is_reference) {
  const Column documented = documented_column(is_reference ? 2 : 1);
  const Column observed = observed_column();
  const auto report_unmatched = [&](const Column& cells, const Column& others, const char* source) {
    for (const auto& [row, cell] : cells) {
      if (others.contains(row) && others.at(row) == cell) continue;
      fmt::print(stderr, "{}, on {}: {} \"{}\"\n", row, is_reference ? "Microsoft's" : "ours",
                 source, cell);
    }
  };
  report_unmatched(documented, observed, "the README says");
  report_unmatched(observed, documented, "the run shows");
  fmt::print("{} rows\n", documented.size());
  return documented == observed;
}

}  // namespace
}  // namespace mana::test

int main(int argc, char** argv) {
  try {
    return mana::test::table_holds(argc > 1 && argv[1] == std::string_view("--reference")) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
