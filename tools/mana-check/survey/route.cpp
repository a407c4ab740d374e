// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Chooses the device, port and GID to test, or names what stands in the way.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tools/mana-check/survey/survey.h"

namespace mana::check {
namespace {

struct Candidate {
  const Device* device;
  const Port* port;
  const Gid* gid;  // null if none will do

  bool is_up() const { return port->attributes.state == IBV_PORT_ACTIVE; }
  int merit() const { return (gid ? 2 : 0) + is_up(); }
};

// IPv4 is what Azure's networks route; a link-local address is the last resort.
int merit_of(const Gid& gid) {
  constexpr uint8_t kIpv4Prefix[12] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (std::memcmp(gid.value.raw, kIpv4Prefix, sizeof kIpv4Prefix) == 0) return 2;
  return gid.value.raw[0] != 0xfe;
}

const Gid* best_gid(const Port& port, const Options& options,
                    const std::optional<Addresses>& addresses) {
  const Gid* best = nullptr;
  for (const Gid& gid : port.gids) {
    if (options.gid_index && options.gid_index != gid.index) continue;
    if (addresses && std::memcmp(&gid.value, &addresses->own, sizeof gid.value) != 0) continue;
    if (!best || merit_of(gid) > merit_of(*best)) best = &gid;
  }
  return best;
}

std::optional<Candidate> best_candidate(const Report& report, const Options& options,
                                        const std::optional<Addresses>& addresses) {
  std::optional<Candidate> best;
  for (const Device& device : report.devices) {
    if (!device.has_rdma() || (options.device && options.device != device.name)) continue;
    for (const Port& port : device.ports) {
      if (options.port && options.port != port.number) continue;
      const Candidate candidate{&device, &port, best_gid(port, options, addresses)};
      if (!best || candidate.merit() > best->merit()) best = candidate;
    }
  }
  return best;
}

Problem why_no_candidate(const Report& report, const Options& options) {
  bool is_known = false;
  for (const Device& device : report.devices) {
    if (options.device && options.device != device.name) continue;
    is_known = true;
    if (!device.has_rdma()) continue;
    return {"no-such-port",
            fmt::format("{} has no port {}.", device.name, options.port.value_or(1)),
            "Give --port one of those listed."};
  }
  if (!is_known) {
    return {"no-such-device",
            fmt::format("There is no usable MANA device '{}'.", options.device.value_or("")),
            "Give --device one of those listed."};
  }
  return {"no-rdma", "The device has Ethernet queues only, which are for DPDK.",
          "RDMA needs a VM size that offers it over MANA, and a mana_ib with RC queue pairs, such "
          "as that of Linux 6.11 or later."};
}

Problem other_provider(const Device& device) {
  return {"other-provider",
          fmt::format("{} is served by {}, which is not libmana.", device.name, device.provider),
          "Install libmana's package, built for this libibverbs. If it is installed, look for "
          "another libmana in RDMAV_DRIVERS, LD_LIBRARY_PATH and /etc/libibverbs.d."};
}

Problem why_no_rc() {
  const char* setting = getenv("MANA_WQE_FORMAT");
  const std::string_view format = setting ? setting : "";
  if (!format.empty() && format != "legacy" && format != "extended") {
    return {"bad-setting", fmt::format("MANA_WQE_FORMAT is '{}'.", format),
            "Unset it, or set it to legacy or extended."};
  }
  return {"no-rc", "The provider cannot create an RC queue pair.",
          "With libmana, VERBS_LOG_LEVEL=1 VERBS_LOG_FILE=/dev/stderr gives the reason."};
}

Problem no_gid(const std::string& port, const Options& options,
               const std::optional<Addresses>& addresses) {
  if (addresses) {
    return {"no-gid",
            fmt::format("The peer is reached from {}, which is not a chosen GID of {}.",
                        address_text(addresses->own), port),
            "Give --peer the address that the peer has on its MANA interface."};
  }
  if (options.gid_index) {
    return {"no-gid", fmt::format("There is no RoCE v2 GID {} on {}.", *options.gid_index, port),
            "Give --gid-index one of those listed."};
  }
  return {"no-gid", fmt::format("There is no RoCE v2 GID on {}.", port),
          "Give the port's network interface an IP address; 'rdma link' names the interface."};
}

}  // namespace

const Device* choose_route(Report& report, const Options& options,
                           const std::optional<Addresses>& addresses) {
  std::vector<Problem>& problems = report.problems;
  const std::optional<Candidate> chosen = best_candidate(report, options, addresses);
  if (!chosen) {
    if (report.is_good()) problems.push_back(why_no_candidate(report, options));
    return nullptr;
  }

  const Device& device = *chosen->device;
  const std::string port = fmt::format("port {} of {}", chosen->port->number, device.name);
  if (!(device.abilities & kLibmana)) problems.push_back(other_provider(device));
  if (device.memory_problem) problems.push_back(*device.memory_problem);
  if (device.memory_problem && !device.memory_problem->is_warning) return nullptr;

  const size_t harmless = problems.size();
  if (!(device.abilities & kRc)) problems.push_back(why_no_rc());
  if (!chosen->is_up()) {
    problems.push_back({"port-down", fmt::format("The link of {} is down.", port),
                        "Bring its network interface up: 'rdma link' names it, and 'ip link set "
                        "NAME up' raises it."});
  }
  if (!chosen->gid) problems.push_back(no_gid(port, options, addresses));
  if (problems.size() > harmless || !chosen->gid) return nullptr;

  report.route = {device.name, chosen->port->number, *chosen->gid,
                  addresses ? addresses->peer : chosen->gid->value};
  return &device;
}

}  // namespace mana::check
