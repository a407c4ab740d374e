// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Linux's side of a MANA device: ib_uverbs, mana_ib, rdma_cm, RDMA netlink and sysfs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "sim/adapter/config.h"
#include "sim/kernel/interface/host.h"
#include "sim/kernel/interface/options.h"
#include "sim/kernel/interface/results.h"
#include "sim/kernel/interface/views.h"

namespace mana::sim {

class Adapter;

// The firmware that goes with a profile. Limits, numbering and behaviour may be changed freely.
AdapterConfig adapter_config(Profile profile);

// No call blocks: where Linux would sleep, the result is EAGAIN, and for a blocking descriptor the
// host waits until the file is readable and calls again. Not thread-safe.
class Kernel {
 public:
  // Adapter and host must outlive the kernel.
  Kernel(const KernelOptions& options, Adapter& adapter, Host& host);
  ~Kernel();
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  // Discovery.
  std::vector<DeviceNode> device_nodes() const;
  std::vector<SysfsEntry> sysfs() const;
  // The directories, relative to /sys, that sysfs() replaces in full.
  static std::span<const std::string_view> sysfs_roots();
  // Answers one datagram sent to a NETLINK_RDMA socket with the datagrams to receive. `port_id` is
  // the socket's own address, as getsockname() gives it.
  std::vector<std::vector<std::byte>> netlink(std::span<const std::byte> request,
                                              uint32_t port_id) const;

  // System calls. `node_name` is that of a DeviceNode. A write that succeeds takes all its bytes.
  OpenResult open(std::string_view node_name);
  CallResult ioctl(Caller& caller, FileId file, uint64_t request, uint64_t argument);
  CallResult write(Caller& caller, FileId file, uint64_t address, uint64_t size_bytes);
  // Takes one event off an event file; from then on it counts as delivered.
  ReadResult read(FileId file, std::span<std::byte> into);
  MmapResult mmap(FileId file, uint64_t offset, uint64_t size_bytes, bool shared);
  // Whether the file has a context, and nobody has tried to map its doorbell page.
  bool awaits_mmap(FileId file) const;
  // The file's last descriptor, in any process, was closed.
  void close(FileId file);
  // Exit or exec. Its QPs fall silent, whoever still holds its files.
  void process_ended(ProcessId process);

  // The adapter's interrupts: pass on Events::completion() and Events::qp_fatal(). Neither calls
  // the adapter.
  void on_completion(uint32_t cq_id);
  void on_qp_fatal(uint32_t qp_number);

  // The host's interfaces that are up. GIDs follow their addresses; call again when they change.
  void set_interfaces(const std::vector<HostInterface>& interfaces);

  // With KernelOptions::keeps_early_requests, an rdma_cm request that finds no listener waits for
  // one, and is rejected by the second call of age_early_requests() after it.
  bool has_early_requests() const;
  void age_early_requests();

  // Injected events, which reach the adapter too. False means no such port (from 1) or QP.
  bool set_port_active(uint32_t port, bool active);
  bool make_qp_fatal(uint32_t qp_number);
  void remove_device();
  // Fails the nth uverbs command from now (1 is the next) with `error`, before it has any effect.
  // 0 cancels. KernelStatus::commands and command_count() count the same commands.
  void fail_command(uint64_t nth, int error);
  uint64_t command_count() const;

  KernelStatus status() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace mana::sim
