// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Chooses the device, port and GID to test, or names what stands in the way.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tools/common/transitions.h"
#include "tools/mana-check/survey/conda.h"
#include "tools/mana-check/survey/survey.h"

namespace mana::check {
namespace {

struct Candidate {
  const Device* device;
  const Port* port;
  const Gid* gid;  // null if none will do

  // libmana reports INIT for a port that has a link, in a VM without Guest RDMA.
  bool is_up() const { return port->attributes.state >= IBV_PORT_INIT; }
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

Problem other_provider(const Host& host, const Device& device) {
  return {"other-provider",
          fmt::format("{} gives {} to {}, which is not libmana.", host.libibverbs, device.name,
                      device.provider),
          "Install libmana's package. If this libibverbs is not the system's, as in conda or a "
          "container, also set RDMAV_DRIVERS to LIBDIR/libibverbs/libmana, where LIBDIR holds "
          "libmana's libmana.so.1."};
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

// Connects a QP to itself, which sends no packet. The kernel gives EPROTO for whatever the firmware
// refuses; any other failure is left for the checks to describe.
bool firmware_refuses_to_connect(const Candidate& chosen) {
  const Context context = open_device(chosen.device->name);
  const Pd pd(context ? ibv_alloc_pd(context.get()) : nullptr);
  const Cq cq(pd ? ibv_create_cq(context.get(), 2, nullptr, nullptr, 0) : nullptr);
  ibv_qp_init_attr attr{
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  const Qp qp(cq ? ibv_create_qp(pd.get(), &attr) : nullptr);
  if (!qp) return false;

  const tools::Path path{.mtu = chosen.port->attributes.active_mtu,
                         .max_reads = 1,
                         .port = chosen.port->number,
                         .gid_index = static_cast<uint8_t>(chosen.gid->index)};
  const ibv_ah_attr itself = tools::address_vector(chosen.gid->value, path);
  for (tools::Transition step :
       {tools::to_init(path), tools::to_rtr(itself, qp->qp_num, path, IBV_QPT_RC),
        tools::to_rts(path)}) {
    if (const int error = ibv_modify_qp(qp.get(), &step.attr, step.mask)) return error == EPROTO;
  }
  return false;
}

Problem no_guest_rdma(const Device& device) {
  return {
      "no-guest-rdma",
      fmt::format("The firmware refuses to connect a QP of {} (EPROTO), as it does in a VM that "
                  "shows the device but has no Guest RDMA.",
                  device.name),
      "Use a VM for which Azure has enabled Guest RDMA, a preview; nothing inside the VM turns "
      "it on. To keep programs from choosing this device, run 'modprobe -r mana_ib'."};
}

// Most programs take the first of libibverbs' list unless they are told otherwise.
std::optional<Problem> check_order(const std::vector<Device>& devices, const Route& route) {
  const DeviceList list(ibv_get_device_list(nullptr));
  if (!list || !*list) return std::nullopt;
  const auto first = std::ranges::find(devices, ibv_get_device_name(*list), &Device::name);
  if (first == devices.end() || first->has_rdma()) return std::nullopt;
  return Problem{
      "ethernet-first",
      fmt::format("Programs that take the first device get {}, which has no RDMA.", first->name),
      fmt::format("Name the device to each: '-d {0}' for perftest, UCX_NET_DEVICES={0}:{1} "
                  "for UCX. Programs that connect through rdma_cm find it themselves.",
                  route.device, route.port),
      true};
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
  if (!(device.abilities & kLibmana)) problems.push_back(other_provider(report.host, device));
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
  if (firmware_refuses_to_connect(*chosen)) {
    problems.push_back(no_guest_rdma(device));
    return nullptr;
  }

  report.route = {device.name, chosen->port->number, *chosen->gid,
                  addresses ? addresses->peer : chosen->gid->value};
  // These are the troubles of other programs, on a device that works.
  for (const auto& warning :
       {check_conda_environment(device), check_order(report.devices, *report.route)}) {
    if (warning) problems.push_back(*warning);
  }
  return &device;
}

}  // namespace mana::check
