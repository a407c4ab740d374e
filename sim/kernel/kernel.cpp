// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/kernel.h"

#include <infiniband/verbs.h>

#include "sim/kernel/cm/cm_file.h"
#include "sim/kernel/discovery/netlink.h"
#include "sim/kernel/discovery/sysfs.h"
#include "sim/kernel/uverbs/uverbs_file.h"

namespace mana::sim {

using kernel::AsyncFile;
using kernel::Call;
using kernel::Device;
using kernel::File;
using kernel::Port;
using kernel::UverbsFile;

AdapterConfig adapter_config(Profile profile) {
  AdapterConfig config;
  config.features.error_cqes = profile >= Profile::kLegacy;
  if (profile >= Profile::kExtended) {
    config.features.extended_wqes = true;
    config.features.fmr_in_oob = true;
    config.limits.ports = 2;
  }
  return config;
}

struct Kernel::Parts {
  Parts(const KernelOptions& options, Adapter& adapter, Host& host)
      : machine(options, adapter, host) {}

  template <class Operation>
  CallResult serve(Caller& caller, FileId id, Operation operation);
  // To every context of the RDMA device, or of both devices.
  void broadcast(ibv_event_type type, uint32_t port, bool rdma_device_only) const;
  void give_addresses_to_adapter(const Port& port) const;
  void report_moved_addresses(const Port& before, const Port& now);

  kernel::Machine machine;
  kernel::Driver driver{machine};
  kernel::ConnectionManager connections{machine};
};

template <class Operation>
CallResult Kernel::Parts::serve(Caller& caller, FileId id, Operation operation) {
  const auto file = machine.files.find(id);
  if (!file) return {EBADF};
  Call call(caller, machine.options.trace);
  try {
    operation(call, *file);
  } catch (const kernel::CommandError& failure) {
    call.trace.error = failure.error;
    call.note("({})", failure.reason);
  }
  // A host that waits for an event asks again and again.
  if (machine.options.trace && call.trace.error != EAGAIN) {
    call.trace.pid = caller.pid();
    machine.host.trace(call.trace);
  }
  return {call.trace.error, call.new_file};
}

void Kernel::Parts::broadcast(ibv_event_type type, uint32_t port, bool rdma_device_only) const {
  machine.files.for_each<AsyncFile>([&](AsyncFile& file) {
    const auto owner = machine.files.find<UverbsFile>(file.owner);
    if (!owner || !owner->context || (rdma_device_only && !owner->device.has_rdma)) return;
    file.events.push(nullptr, {.element = port, .event_type = type});
  });
}

void Kernel::Parts::give_addresses_to_adapter(const Port& port) const {
  std::vector<Gid> gids;
  for (const auto& gid : port.gids) {
    if (gid) gids.push_back(gid->address);
  }
  (void)machine.adapter.set_port_addresses(port.number, port.mac, gids);
}

void Kernel::Parts::report_moved_addresses(const Port& before, const Port& now) {
  for (const auto& old : before.gids) {
    for (const auto& gid : now.gids) {
      if (old && gid && old->address == gid->address && old->net_device != gid->net_device) {
        connections.address_moved(gid->address);
      }
    }
  }
}

Kernel::Kernel(const KernelOptions& options, Adapter& adapter, Host& host)
    : parts_(std::make_unique<Parts>(options, adapter, host)) {
  for (const Port& port : parts_->machine.network.ports()) parts_->give_addresses_to_adapter(port);
}

Kernel::~Kernel() {
  parts_->machine.files.close_all();
}

std::vector<DeviceNode> Kernel::device_nodes() const {
  std::vector<DeviceNode> nodes;
  for (const Device& device : parts_->machine.present_devices()) nodes.push_back(device.node());
  if (parts_->machine.features.rdma_cm) nodes.push_back(kernel::cm_node());
  return nodes;
}

std::vector<SysfsEntry> Kernel::sysfs() const {
  return kernel::describe_in_sysfs(parts_->machine);
}

std::span<const std::string_view> Kernel::sysfs_roots() {
  return kernel::kSysfsRoots;
}

std::vector<std::vector<std::byte>> Kernel::netlink(std::span<const std::byte> request,
                                                    uint32_t port_id) const {
  return kernel::answer_netlink(parts_->machine, parts_->connections, request, port_id);
}

OpenResult Kernel::open(std::string_view node_name) {
  kernel::Machine& machine = parts_->machine;
  for (const Device& device : machine.present_devices()) {
    if (device.node().name != node_name) continue;
    return {0, machine.files.open<UverbsFile>(parts_->driver, device)->id(), FileKind::kUverbs};
  }
  if (!machine.features.rdma_cm || node_name != kernel::cm_node().name) return {ENOENT};
  return {0, machine.files.open<kernel::CmFile>(machine, parts_->connections)->id(),
          FileKind::kRdmaCm};
}

CallResult Kernel::ioctl(Caller& caller, FileId file, uint64_t request, uint64_t argument) {
  return parts_->serve(caller, file,
                       [&](Call& call, File& target) { target.ioctl(call, request, argument); });
}

CallResult Kernel::write(Caller& caller, FileId file, uint64_t address, uint64_t size_bytes) {
  return parts_->serve(caller, file, [&](Call& call, File& target) {
    target.write(call, {address, size_bytes});
  });
}

ReadResult Kernel::read(FileId file, std::span<std::byte> into) {
  const auto target = parts_->machine.files.find(file);
  return target ? target->read(into) : ReadResult{EBADF};
}

MmapResult Kernel::mmap(FileId file, uint64_t offset, uint64_t size_bytes, bool shared) {
  const auto target = parts_->machine.files.find(file);
  return target ? target->mmap(offset, size_bytes, shared) : MmapResult{EBADF};
}

bool Kernel::awaits_mmap(FileId file) const {
  const auto target = parts_->machine.files.find<UverbsFile>(file);
  return target && target->awaits_mmap();
}

void Kernel::close(FileId file) {
  parts_->machine.files.close(file);
}

void Kernel::process_ended(ProcessId process) {
  if (!parts_->driver.pinned_bytes.contains(process)) return;
  parts_->machine.files.for_each<UverbsFile>([&](UverbsFile& file) {
    if (file.context) file.context->stop_qps_of(process);
  });
}

void Kernel::on_completion(uint32_t cq_id) {
  const auto found = parts_->driver.cqs.find(cq_id);
  if (found == parts_->driver.cqs.end()) return;
  kernel::Cq& cq = *found->second;
  cq.completions.raise({cq.user_handle});
}

void Kernel::on_qp_fatal(uint32_t qp_number) {
  const auto found = parts_->driver.qps.find(qp_number);
  if (found == parts_->driver.qps.end()) return;
  kernel::Qp& qp = *found->second;
  qp.events.raise({.element = qp.user_handle, .event_type = IBV_EVENT_QP_FATAL});
}

void Kernel::set_interfaces(const std::vector<HostInterface>& interfaces) {
  kernel::Network& network = parts_->machine.network;
  const std::vector<Port> before = network.ports();
  network.set_interfaces(interfaces);
  for (const Port& port : network.ports()) {
    if (port.gids == before[port.number - 1].gids) continue;
    parts_->give_addresses_to_adapter(port);
    parts_->broadcast(IBV_EVENT_GID_CHANGE, port.number, true);
    parts_->report_moved_addresses(before[port.number - 1], port);
  }
  if (network.ports() != before) parts_->machine.host.sysfs_changed();
}

bool Kernel::has_early_requests() const {
  return parts_->connections.has_early_requests();
}

void Kernel::age_early_requests() {
  parts_->connections.age_early_requests();
}

bool Kernel::set_port_active(uint32_t port, bool active) {
  kernel::Machine& machine = parts_->machine;
  if (machine.removed || !machine.network.has_port(port)) return false;
  if (machine.network.port(port).active == active) return true;
  machine.network.set_active(port, active);
  (void)machine.adapter.set_port_up(port, active);
  if (machine.features.port_events) {
    parts_->broadcast(active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, port, true);
  }
  machine.host.sysfs_changed();
  return true;
}

bool Kernel::make_qp_fatal(uint32_t qp_number) {
  return static_cast<bool>(parts_->machine.adapter.inject_fatal(qp_number));
}

// Linux takes every object away at once. Programs keep only their files, to close them.
void Kernel::remove_device() {
  kernel::Machine& machine = parts_->machine;
  if (std::exchange(machine.removed, true)) return;
  machine.adapter.remove();
  parts_->connections.remove_device();
  parts_->broadcast(IBV_EVENT_DEVICE_FATAL, 0, false);
  machine.files.for_each<UverbsFile>([](UverbsFile& file) { file.context.reset(); });
  machine.host.sysfs_changed();
}

void Kernel::fail_command(uint64_t nth, int error) {
  parts_->driver.failing_command = parts_->driver.commands + nth;
  parts_->driver.injected_error = error;
}

uint64_t Kernel::command_count() const {
  return parts_->driver.commands;
}

KernelStatus Kernel::status() const {
  const kernel::Machine& machine = parts_->machine;
  KernelStatus status{.removed = machine.removed,
                      .commands = command_count(),
                      .cm_ids = parts_->connections.status()};
  for (const Port& port : machine.network.ports()) {
    PortStatus& shown = status.ports.emplace_back(
        PortStatus{machine.rdma_device().name, port.number, port.active && !machine.removed});
    for (const auto& gid : port.gids) {
      shown.addresses.push_back(gid ? kernel::to_text(gid->address) : "");
    }
  }
  machine.files.for_each<UverbsFile>([&](const UverbsFile& file) {
    if (file.context) status.contexts.push_back(file.context->status());
  });
  return status;
}

}  // namespace mana::sim
