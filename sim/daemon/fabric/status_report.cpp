// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/fabric/status_report.h"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <unordered_map>

namespace mana::sim::host {
namespace {

using Json = nlohmann::ordered_json;
using AdapterQps = std::unordered_map<uint32_t, QpStatus>;

Json describe_process(int pid) {
  std::string name;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", pid)), name);
  return {{"pid", pid}, {"name", name}};
}

Json describe_port(const PortStatus& port) {
  Json gids = Json::array();
  for (size_t index = 0; index < port.addresses.size(); ++index) {
    if (port.addresses[index].empty()) continue;
    gids.push_back({{"index", index}, {"address", port.addresses[index]}});
  }
  return {{"device", port.device}, {"port", port.number}, {"active", port.active}, {"gids", gids}};
}

Json describe_qp(const OwnedQp& owned, const AdapterQps& adapter_qps) {
  Json result{{"number", owned.number}, {"type", owned.type}};
  const auto found = adapter_qps.find(owned.number);
  if (found == adapter_qps.end()) return result;  // an Ethernet QP, which has no state
  const QpStatus& qp = found->second;
  result.update({{"state", to_string(qp.state)},
                 {"wqe_format", qp.fixed_wqes ? "extended" : "legacy"},
                 {"port", qp.port},
                 {"dest_qp", qp.dest_qp},
                 {"mtu_bytes", qp.mtu_bytes},
                 {"next_psn", qp.next_psn},
                 {"acked_psn", qp.acked_psn},
                 {"expected_psn", qp.expected_psn},
                 {"sent_messages", qp.sent_messages},
                 {"sent_bytes", qp.sent_bytes},
                 {"received_messages", qp.received_messages},
                 {"received_bytes", qp.received_bytes},
                 {"retransmissions", qp.retransmissions},
                 {"failure", qp.failure}});
  return result;
}

Json describe_context(const ContextStatus& context, const AdapterQps& adapter_qps) {
  Json qps = Json::array();
  for (const OwnedQp& qp : context.qps) qps.push_back(describe_qp(qp, adapter_qps));
  return {{"pid", context.pid},   {"device", context.device},
          {"pds", context.pds},   {"mrs", context.mrs},
          {"cqs", context.cqs},   {"pinned_bytes", context.pinned_bytes},
          {"qps", std::move(qps)}};
}

Json describe_faults(const FabricOptions& options) {
  return {{"loss", *options.loss},
          {"reorder", *options.reorder},
          {"delay_ns", options.delay->count()},
          {"seed", *options.seed}};
}

Json count_by_port(const Adapter& adapter) {
  Json ports = Json::array();
  for (uint32_t port = 1; port <= adapter.config().limits.ports; ++port) {
    Json& counters = ports.emplace_back();
    for (const NamedCounter& counter : named_counters()) {
      counters[std::string(counter.name)] = adapter.counters(port).*counter.value;
    }
  }
  return ports;
}

Json sum_over(const Json& ports) {
  Json sums = Json::object();
  for (const Json& counters : ports) {
    for (const auto& [name, value] : counters.items()) {
      sums[name] = sums.value(name, uint64_t{}) + value.get<uint64_t>();
    }
  }
  return sums;
}

template <class Range, class Describe>
Json list_of(const Range& range, Describe describe) {
  Json list = Json::array();
  for (const auto& element : range) list.push_back(describe(element));
  return list;
}

Json collect_status(Fabric& fabric, std::span<const int> pids, uint64_t violations) {
  const KernelStatus kernel = fabric.kernel().status();
  AdapterQps qps;
  for (QpStatus& qp : fabric.adapter().qps()) qps[qp.number] = std::move(qp);
  const auto with_qps = [&](const ContextStatus& context) {
    return describe_context(context, qps);
  };
  const auto describe_id = [](const CmIdStatus& id) {
    return Json{{"pid", id.pid}, {"state", id.state}, {"local", id.local}, {"remote", id.remote}};
  };
  const Json port_counters = count_by_port(fabric.adapter());
  return {{"daemon_pid", getpid()},
          {"profile", name_of(*fabric.options().profile)},
          {"faults", describe_faults(fabric.options())},
          {"removed", kernel.removed},
          {"commands", kernel.commands},
          {"violations", violations},
          {"ports", list_of(kernel.ports, describe_port)},
          {"processes", list_of(pids, describe_process)},
          {"contexts", list_of(kernel.contexts, with_qps)},
          {"cm_ids", list_of(kernel.cm_ids, describe_id)},
          {"counters", sum_over(port_counters)},
          {"port_counters", port_counters}};
}

// The text is made from the JSON, so that the two cannot disagree.
std::string word(const Json& object, const char* key) {
  const Json& value = object.at(key);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string hex_word(const Json& object, const char* key) {
  return fmt::format("{:#08x}", object.at(key).get<uint32_t>());
}

std::string faults_text(const Json& faults) {
  if (faults["loss"] == 0 && faults["reorder"] == 0 && faults["delay_ns"] == 0) return {};
  return fmt::format("faults: loss {:g}%, reordering {:g}%, delay {:g} us, seed {}\n",
                     100 * faults["loss"].get<double>(), 100 * faults["reorder"].get<double>(),
                     faults["delay_ns"].get<double>() / 1000, word(faults, "seed"));
}

std::string qp_text(const Json& qp) {
  if (!qp.contains("state")) return fmt::format("  {} QP\n", word(qp, "type"));
  std::string text = fmt::format(
      "  {} QP {} {} -> {}, PSN next {} acked {} expected {}\n"
      "    sent {} messages ({} bytes), received {} ({} bytes), retransmissions {}\n",
      word(qp, "type"), hex_word(qp, "number"), word(qp, "state"), hex_word(qp, "dest_qp"),
      hex_word(qp, "next_psn"), hex_word(qp, "acked_psn"), hex_word(qp, "expected_psn"),
      word(qp, "sent_messages"), word(qp, "sent_bytes"), word(qp, "received_messages"),
      word(qp, "received_bytes"), word(qp, "retransmissions"));
  if (const std::string why = word(qp, "failure"); !why.empty()) text += "    " + why + '\n';
  return text;
}

std::string counter_text(const Json& status, const char* name) {
  std::string text = fmt::format("counter {} {}", name, word(status["counters"], name));
  const Json& ports = status["port_counters"];
  for (size_t index = 0; ports.size() > 1 && index < ports.size(); ++index) {
    text += fmt::format(", port {}: {}", index + 1, word(ports[index], name));
  }
  return text + '\n';
}

std::string status_text(const Json& status) {
  std::string text = fmt::format("daemon {}, profile {}, {} commands, {} protocol violations{}\n",
                                 word(status, "daemon_pid"), word(status, "profile"),
                                 word(status, "commands"), word(status, "violations"),
                                 status["removed"].get<bool>() ? ", device removed" : "");
  text += faults_text(status["faults"]);
  for (const Json& port : status["ports"]) {
    text += fmt::format("{} port {} {}\n", word(port, "device"), word(port, "port"),
                        port["active"].get<bool>() ? "active" : "down");
    for (const Json& gid : port["gids"]) {
      text += fmt::format("  GID {} {}\n", word(gid, "index"), word(gid, "address"));
    }
  }
  for (const Json& process : status["processes"]) {
    text += fmt::format("process {} {}\n", word(process, "pid"), word(process, "name"));
  }
  for (const Json& context : status["contexts"]) {
    text += fmt::format("context of process {} on {}: {} PDs, {} MRs, {} CQs, {} bytes pinned\n",
                        word(context, "pid"), word(context, "device"), word(context, "pds"),
                        word(context, "mrs"), word(context, "cqs"), word(context, "pinned_bytes"));
    for (const Json& qp : context["qps"]) text += qp_text(qp);
  }
  for (const Json& id : status["cm_ids"]) {
    text += fmt::format("rdma_cm id of process {}: {} {} {}\n", word(id, "pid"), word(id, "state"),
                        word(id, "local"), word(id, "remote"));
  }
  for (const auto& [name, value] : status["counters"].items()) {
    if (value != 0) text += counter_text(status, name.c_str());
  }
  return text;
}

}  // namespace

std::string status_report(Fabric& fabric, std::span<const int> pids, uint64_t violations,
                          StatusFormat format) {
  const Json status = collect_status(fabric, pids, violations);
  if (format == StatusFormat::kText) return status_text(status);
  // A process's name need not be UTF-8.
  return status.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace mana::sim::host
