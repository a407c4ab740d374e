// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/base/report.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace mana::check {
namespace {

void print_device(const Device& device) {
  const ibv_device_attr& limits = device.limits();
  fmt::print("\n{}: {}, part {}\n", device.name, device.has_rdma() ? "RDMA" : "Ethernet only",
             limits.vendor_part_id);
  fmt::print("  provider    {} ({})\n", device.provider,
             device.abilities & kLibmana ? "libmana" : "not libmana");
  if (!device.has_rdma()) return;
  const std::vector<std::string> abilities = names_of_abilities(device.abilities & ~kLibmana);
  fmt::print("  abilities   {}\n",
             abilities.empty() ? "none" : fmt::to_string(fmt::join(abilities, ", ")));
  fmt::print("  WQE format  {}\n", device.uses_extended_wqes ? "extended" : "legacy");
  fmt::print("  limits      {} QPs, {} requests a queue, {} SGEs, {} READs in flight\n",
             limits.max_qp, limits.max_qp_wr, limits.max_sge, limits.max_qp_rd_atom);
  for (const Port& port : device.ports) {
    fmt::print("  port {}      {}, MTU {}\n", port.number,
               ibv_port_state_str(port.attributes.state), 128 << port.attributes.active_mtu);
    for (const Gid& gid : port.gids) {
      fmt::print("    GID {:<5} {}\n", gid.index, address_text(gid.value));
    }
  }
}

}  // namespace

std::vector<std::string> names_of_abilities(uint32_t abilities) {
  static constexpr std::pair<Ability, const char*> kNames[] = {
      {kRc, "rc"},
      {kUc, "uc"},
      {kUd, "ud"},
      {kUdOverUdp, "ud-over-udp"},
      {kSrq, "srq"},
      {kExtendedWqes, "extended-wqes"},
      {kFastRegistration, "fast-registration"},
      {kDeviceMemory, "device-memory"},
      {kMemoryWindows, "memory-windows"},
      {kPdNumbers, "pd-numbers"},
      {kLibmana, "libmana"}};
  std::vector<std::string> names;
  for (const auto& [ability, name] : kNames) {
    if (abilities & ability) names.emplace_back(name);
  }
  return names;
}

void Sightings::add(const ibv_wc& failed, bool is_receive) {
  const Error error{static_cast<uint16_t>(failed.vendor_err), static_cast<uint8_t>(failed.status),
                    is_receive};
  for (Error& slot : errors) {
    if (slot.status == IBV_WC_SUCCESS) slot = error;
    if (slot == error) return;
  }
}

size_t Report::count(Verdict verdict) const {
  return std::ranges::count(results, verdict, &Result::verdict);
}

bool Report::is_good() const {
  return count(Verdict::kFailed) == 0 && std::ranges::all_of(problems, &Problem::is_warning);
}

std::string address_text(const ibv_gid& gid) {
  in6_addr address{};
  std::memcpy(&address, gid.raw, sizeof address);
  char text[INET6_ADDRSTRLEN];
  return IN6_IS_ADDR_V4MAPPED(&address) ? inet_ntop(AF_INET, &gid.raw[12], text, sizeof text)
                                        : inet_ntop(AF_INET6, &address, text, sizeof text);
}

void TextPrinter::print_survey() {
  const Host& host = report_.host;
  fmt::print("mana-check {} on Linux {}, {}, {} KiB pages\n", MANA_VERSION, host.kernel,
             host.architecture, host.page_bytes >> 10);
  fmt::print("  libibverbs  {}\n", host.libibverbs);
  fmt::print("  ulimit -l   {}\n", host.locked_bytes_limit
                                       ? fmt::format("{} KiB", *host.locked_bytes_limit >> 10)
                                       : "unlimited");
  std::ranges::for_each(report_.devices, print_device);
  print_news();
}

void TextPrinter::print_news() {
  for (const Problem& problem : std::span(report_.problems).subspan(problems_printed_)) {
    fmt::print("\n{} ({}): {}\n  Cure: {}\n", problem.is_warning ? "Warning" : "Problem",
               problem.name, problem.description, problem.cure);
  }
  problems_printed_ = report_.problems.size();

  if (results_printed_ == 0 && !report_.results.empty() && report_.route) {
    const Route& route = *report_.route;
    fmt::print("\nSelf-test on {} port {}, from {} to {}\n", route.device, route.port,
               address_text(route.source.value), address_text(route.destination));
    fmt::print("Some checks make a QP fail on purpose, which the system may log.\n");
  }
  for (const Result& result : std::span(report_.results).subspan(results_printed_)) {
    constexpr const char* kWords[] = {"ok", "skipped", "FAILED"};
    fmt::print("  {:8}{:22}{}\n", kWords[static_cast<int>(result.verdict)], result.name,
               result.verdict == Verdict::kSkipped ? result.detail : result.claim);
    if (result.verdict != Verdict::kSkipped && !result.detail.empty()) {
      fmt::print("{:32}- {}\n", "", result.detail);
    }
  }
  results_printed_ = report_.results.size();
  fflush(stdout);
}

void TextPrinter::print_summary() {
  print_news();
  fmt::print("\n");
  if (!report_.results.empty()) {
    fmt::print("Checks: {} passed, {} failed, {} skipped. ", report_.count(Verdict::kPassed),
               report_.count(Verdict::kFailed), report_.count(Verdict::kSkipped));
  }
  fmt::print("{}\n", report_.is_good() ? "Found nothing wrong."
                                       : "Something is wrong; --json gives a report to pass on.");
}

}  // namespace mana::check
