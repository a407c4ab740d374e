// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/survey/survey.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>

#include "tools/mana-check/survey/provider.h"
#include "tools/mana-check/survey/sysfs.h"

namespace mana::check {
namespace {

constexpr char kFormatVariable[] = "MANA_WQE_FORMAT";

Host survey_host() {
  utsname system{};
  uname(&system);
  Host host{system.release, system.machine, getpagesize(), libibverbs_path()};
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    host.locked_bytes_limit = limit.rlim_cur;
  }
  return host;
}

// Asks the kernel about the device, or about one of its ports, without going through the provider.
template <class Response>
std::optional<Response> ask_kernel(const ibv_context& context, uint32_t command, uint8_t port = 0) {
  Response response{};
  struct {
    ib_uverbs_cmd_hdr header;
    uint64_t response_address;
    uint64_t port;
  } request{{command, 0, sizeof response / 4}, reinterpret_cast<uintptr_t>(&response), port};
  const size_t size_bytes = sizeof request - (port ? 0 : sizeof request.port);
  request.header.in_words = size_bytes / 4;
  if (write(context.cmd_fd, &request, size_bytes) < 0) return std::nullopt;
  return response;
}

Port survey_port(ibv_context* context, uint8_t number) {
  Port port{.number = number};
  succeed(ibv_query_port(context, number, &port.attributes), "ibv_query_port");
  port.kernel_attributes =
      ask_kernel<ib_uverbs_query_port_resp>(*context, IB_USER_VERBS_CMD_QUERY_PORT, number);
  for (int index = 0; index < port.attributes.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, number, index, &entry, 0) == 0 &&
        entry.gid_type == IBV_GID_TYPE_ROCE_V2) {
      port.gids.push_back({entry.gid_index, entry.gid});
    }
  }
  return port;
}

// If `holds` is given, it must be true of the QP as well.
bool can_create_qp(ibv_pd* pd, ibv_qp_type type, uint64_t operations = 0,
                   const std::function<bool(const ibv_qp&)>& holds = {}) {
  const Cq cq(ibv_create_cq(pd->context, 2, nullptr, nullptr, 0));
  ibv_qp_init_attr_ex attr{.send_cq = cq.get(),
                           .recv_cq = cq.get(),
                           .cap = {1, 1, 1, 1},
                           .qp_type = type,
                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                           .pd = pd,
                           .send_ops_flags = operations};
  if (operations) attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const Qp qp(cq ? ibv_create_qp_ex(pd->context, &attr) : nullptr);
  return qp && (!holds || holds(*qp));
}

// A QP of an ordinary PD has the extended format only on request, and then takes invalidations.
bool uses_extended_wqes(ibv_pd* pd) {
  const char* setting = getenv(kFormatVariable);
  return setting && std::string_view(setting) == "extended" &&
         can_create_qp(pd, IBV_QPT_RC, IBV_QP_EX_WITH_LOCAL_INV);
}

bool offers_extended_wqes(ibv_pd* pd) {
  const char* setting = getenv(kFormatVariable);
  const std::string before = setting ? setting : "";
  setenv(kFormatVariable, "extended", 1);
  const bool offers = uses_extended_wqes(pd);
  setenv(kFormatVariable, before.c_str(), 1);
  return offers;
}

uint32_t try_abilities(ibv_pd* pd, const Provider& provider) {
  ibv_context* context = pd->context;
  ibv_alloc_dm_attr device_memory{.length = 4096};
  ibv_srq_init_attr shared_queue{.attr = {.max_wr = 1, .max_sge = 1}};
  const auto is_over_udp = [&](const ibv_qp& qp) { return provider.is_ud_over_udp(qp); };
  const std::pair<Ability, bool> trials[] = {
      {kRc, can_create_qp(pd, IBV_QPT_RC)},
      {kUc, can_create_qp(pd, IBV_QPT_UC)},
      {kUd, can_create_qp(pd, IBV_QPT_UD)},
      {kUdOverUdp, can_create_qp(pd, IBV_QPT_UD, 0, is_over_udp)},
      {kSrq, bool(Srq(ibv_create_srq(pd, &shared_queue)))},
      {kExtendedWqes, offers_extended_wqes(pd)},
      {kFastRegistration, provider.query_fmr && provider.query_fmr(context, nullptr) == 0},
      {kDeviceMemory, bool(Owned<ibv_dm, ibv_free_dm>(ibv_alloc_dm(context, &device_memory)))},
      {kMemoryWindows, bool(Owned<ibv_mw, ibv_dealloc_mw>(ibv_alloc_mw(pd, IBV_MW_TYPE_2)))},
      {kPdNumbers, provider.alloc_pd && Pd(provider.alloc_pd(context, MANADV_PD_FLAGS_SHORT_PDN))}};
  uint32_t abilities = 0;
  for (const auto& [ability, works] : trials) {
    if (works) abilities |= ability;
  }
  return abilities;
}

bool lacks_locked_memory(ibv_pd* pd, size_t mebibytes) {
  constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE;
  const Pages pages(mebibytes << 20);
  const Mr mr(ibv_reg_mr(pd, pages.bytes().data(), pages.bytes().size(), kAccess));
  return !mr && (errno == ENOMEM || errno == EPERM);
}

// Tried, not read from the limit, which does not bind a process with CAP_IPC_LOCK.
std::optional<Problem> check_locked_memory(ibv_pd* pd) {
  constexpr size_t kNeededMebibytes = 4;
  constexpr size_t kComfortableMebibytes = 64;
  if (!lacks_locked_memory(pd, kComfortableMebibytes)) return std::nullopt;
  const bool is_usable = !lacks_locked_memory(pd, kNeededMebibytes);
  return Problem{"locked-memory",
                 fmt::format("This process cannot register {} MiB of memory.",
                             is_usable ? kComfortableMebibytes : kNeededMebibytes),
                 "Raise 'ulimit -l': with '* - memlock unlimited' in /etc/security/limits.conf, "
                 "LimitMEMLOCK=infinity for a service, or --ulimit memlock=-1 for a container.",
                 is_usable};
}

Device survey_device(ibv_context* context, const std::string& name) {
  const Provider provider(*context);
  Device device{.name = name, .provider = provider.path()};
  succeed(ibv_query_device_ex(context, nullptr, &device.attributes), "ibv_query_device_ex");
  device.kernel_attributes =
      ask_kernel<ib_uverbs_query_device_resp>(*context, IB_USER_VERBS_CMD_QUERY_DEVICE);
  device.completion_vectors = context->num_comp_vectors;
  for (unsigned number = 1; number <= device.limits().phys_port_cnt; ++number) {
    device.ports.push_back(survey_port(context, number));
  }
  if (provider.is_libmana()) device.abilities = kLibmana;
  if (!device.has_rdma()) return device;

  const Pd pd(created(ibv_alloc_pd(context), "ibv_alloc_pd"));
  device.abilities |= try_abilities(pd.get(), provider);
  device.uses_extended_wqes = uses_extended_wqes(pd.get());
  device.memory_problem = check_locked_memory(pd.get());
  return device;
}

}  // namespace

Context open_device(const std::string& name) {
  const DeviceList list(ibv_get_device_list(nullptr));
  for (ibv_device** device = list.get(); device && *device; ++device) {
    if (name == ibv_get_device_name(*device)) return Context(ibv_open_device(*device));
  }
  errno = 0;
  return nullptr;
}

void survey(Report& report, const Options& options) {
  report.host = survey_host();
  const std::vector<std::string> names = kernel_devices();
  if (names.empty()) report.problems = why_no_kernel_device(report.host.kernel);
  for (const std::string& name : names) {
    try {
      const Context context = open_device(name);
      if (!context) throw std::system_error(errno, std::generic_category());
      report.devices.push_back(survey_device(context.get(), name));
    } catch (const std::system_error& failure) {
      report.problems.push_back(why_unusable(name, failure.code().value()));
      report.problems.back().is_warning = options.device && options.device != name;
    }
  }
}

}  // namespace mana::check
