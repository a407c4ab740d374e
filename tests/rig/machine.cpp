// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/rig/machine.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <stdexcept>

#include "sim/adapter/local_memory.h"
#include "sim/preload/trap/trap.h"
#include "tests/rig/lockstep.h"

namespace mana::test {
namespace {

constexpr std::string_view kDeviceFolder = "/dev/infiniband/";

// Other threads, such as a fuzzer's, see no machine.
constinit thread_local Machine* current_machine = nullptr;

int fail_with(int error) {
  errno = error;
  return -1;
}

sim::KernelOptions kernel_options(const RigOptions& options) {
  return {.profile = options.profile,
          .memlock_bytes = options.memlock_bytes,
          .unprivileged = options.unprivileged,
          .trace = options.trace};
}

sim::HostInterface loopback_interface() {
  constexpr sim::IpAddress kIpv4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
  constexpr sim::IpAddress kIpv6{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  return {.name = "lo", .index = 1, .loopback = true, .addresses = {kIpv4, kIpv6}};
}

}  // namespace

Machine::Machine(const RigOptions& options)
    : doorbell_mode_(options.doorbells),
      memory_(options.memory ? options.memory : std::make_shared<sim::LocalMemory>()),
      adapter_(options.adapter.value_or(sim::adapter_config(options.profile)), clock_,
               options.wire ? *options.wire : loopback_, *this),
      kernel_(kernel_options(options), adapter_, *this) {
  if (current_machine) throw std::logic_error("there can be only one rig at a time");
  adapter_.set_tracing(options.trace);
  kernel_.set_interfaces(options.interfaces.value_or(std::vector{loopback_interface()}));
  if (doorbell_mode_ != Doorbells::kIgnored) sim::install_doorbell_trap();
  current_machine = this;
}

Machine::~Machine() {
  current_machine = nullptr;
}

Machine* Machine::current() {
  return current_machine;
}

void Machine::borrow(Machine* machine) {
  current_machine = machine;
}

sim::Adapter& Machine::adapter() {
  deliver_doorbells();
  return adapter_;
}

sim::Kernel& Machine::kernel() {
  deliver_doorbells();
  return kernel_;
}

void Machine::settle() {
  while (adapter().run()) {
  }
}

bool Machine::advance() {
  if (lockstep::run_providers_thread()) return true;
  if (undelivered_.empty()) {
    const std::optional<sim::Time> deadline = adapter_.next_deadline();
    if (!deadline) return false;
    clock_.advance_to(*deadline);
  }
  settle();
  return true;
}

// A signal handler calls this, but only ever from a provider's store, so it may allocate.
void Machine::on_store(uintptr_t page, uint32_t offset, sim::Store store) {
  Machine& machine = *current_machine;
  const Doorbell doorbell{offset, store.value};
  if (store.size_bytes != sizeof doorbell.value)
    machine.records_.violations.emplace_back("a doorbell was not one 64-bit store");
  if (machine.doorbell_mode_ == Doorbells::kRecorded) {
    machine.records_.doorbells.push_back(doorbell);
  } else {
    machine.undelivered_.push_back({static_cast<sim::PageId>(page), doorbell});
  }
  if (!machine.observer_) return;
  // The observer may ring too.
  sigset_t faults{};
  sigaddset(&faults, SIGSEGV);
  sigprocmask(SIG_UNBLOCK, &faults, nullptr);
  machine.observer_(doorbell);
}

void Machine::deliver_doorbells() {
  for (const auto& [page, doorbell] : undelivered_)
    adapter_.ring(page, doorbell.offset, doorbell.value);
  undelivered_.clear();
}

std::optional<dev_t> Machine::device_number(std::string_view path) const {
  if (!path.starts_with(kDeviceFolder)) return std::nullopt;
  for (const sim::DeviceNode& node : kernel_.device_nodes()) {
    if (node.name == path.substr(kDeviceFolder.size()))
      return makedev(node.major_number, node.minor_number);
  }
  return std::nullopt;
}

int Machine::open_device(std::string_view path) {
  const sim::OpenResult opened = kernel().open(path.substr(kDeviceFolder.size()));
  if (opened.error) return fail_with(opened.error);
  const int descriptor = descriptors_.add({opened.file, device_number(path)});
  if (descriptor < 0) kernel_.close(opened.file);
  return descriptor;
}

int Machine::finish(const sim::CallResult& result) {
  if (result.error) return fail_with(result.error);
  if (!result.new_file) return 0;
  const int64_t descriptor = descriptors_.add({result.new_file->file});
  if (descriptor < 0) {
    kernel_.close(result.new_file->file);
    return fail_with(EMFILE);
  }
  write(result.new_file->number_address,
        std::as_bytes(std::span(&descriptor, 1)).first(result.new_file->number_size_bytes));
  return 0;
}

int Machine::ioctl(sim::FileId file, uint64_t request, void* argument) {
  return finish(kernel().ioctl(*this, file, request, reinterpret_cast<uint64_t>(argument)));
}

ssize_t Machine::write(sim::FileId file, std::span<const std::byte> command) {
  const auto address = reinterpret_cast<uint64_t>(command.data());
  if (finish(kernel().write(*this, file, address, command.size()))) return -1;
  return std::ssize(command);
}

// Where a program would sleep for ever, the read fails with EDEADLK.
ssize_t Machine::read(int descriptor, std::span<std::byte> into) {
  for (bool moving = true;; moving = advance()) {
    const sim::ReadResult result = kernel_.read(find(descriptor)->file, into);
    if (!result.error) return static_cast<ssize_t>(result.size_bytes);
    if (result.error != EAGAIN || (fcntl(descriptor, F_GETFL) & O_NONBLOCK))
      return fail_with(result.error);
    if (!moving) return fail_with(EDEADLK);
  }
}

void* Machine::map_doorbell_page(sim::FileId file, uint64_t offset, size_t size_bytes,
                                 bool shared) {
  const sim::MmapResult result = kernel().mmap(file, offset, size_bytes, shared);
  if (result.error) {
    errno = result.error;
    return MAP_FAILED;
  }
  const bool trapped = doorbell_mode_ != Doorbells::kIgnored;
  void* page = mmap(nullptr, size_bytes, trapped ? PROT_NONE : PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page != MAP_FAILED && trapped &&
      !sim::watch_doorbell_page(page, on_store, result.doorbell_page)) {
    munmap(page, size_bytes);
    errno = ENOMEM;
    return MAP_FAILED;
  }
  return newest_doorbell_page_ = page;
}

void Machine::mute_doorbells(bool muted) {
  if (mprotect(newest_doorbell_page_, sim::kDoorbellPageBytes, muted ? PROT_WRITE : PROT_NONE))
    check(errno, "mprotect");
}

void Machine::forget(int descriptor) {
  lockstep::forget(descriptor);
  netlink_replies_.erase(descriptor);
  const Descriptors::Entry* entry = find(descriptor);
  if (!entry) return;
  kernel().close(entry->file);
  descriptors_.remove(descriptor);
}

void Machine::send_netlink(int descriptor, std::span<const std::byte> request) {
  sockaddr_nl own{};
  socklen_t size_bytes = sizeof own;
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&own), &size_bytes);
  for (std::vector<std::byte>& reply : kernel_.netlink(request, own.nl_pid))
    netlink_replies(descriptor).push_back(std::move(reply));
}

void Machine::set_readable(sim::FileId file, bool readable) {
  descriptors_.set_readable(file, readable);
}

void Machine::trace(const sim::CommandTrace& command) {
  records_.commands.push_back(command);
}

void Machine::report(const sim::QueueIds& qp, const gdma::Cqe& cqe) {
  if (cqe_observer_) cqe_observer_(qp, cqe);
}

void Machine::completion(uint32_t cq_id) {
  kernel_.on_completion(cq_id);
}

void Machine::qp_fatal(uint32_t qp_number) {
  kernel_.on_qp_fatal(qp_number);
}

void Machine::violation(sim::PageId /*page*/, std::string_view what) {
  records_.violations.emplace_back(what);
}

void Machine::explanation(sim::PageId /*page*/, uint32_t /*qp_number*/, std::string_view why) {
  records_.explanations.emplace_back(why);
}

void Machine::trace(sim::PageId /*page*/, std::string_view line) {
  records_.adapter_trace.emplace_back(line);
}

// Plain copies, so that AddressSanitizer checks the sizes in a provider's commands.
bool Machine::read(uint64_t address, std::span<std::byte> into) {
  if (into.empty()) return true;
  if (address) std::memcpy(into.data(), reinterpret_cast<const void*>(address), into.size());
  return address != 0;
}

bool Machine::write(uint64_t address, std::span<const std::byte> from) {
  if (from.empty()) return true;
  if (address) std::memcpy(reinterpret_cast<void*>(address), from.data(), from.size());
  return address != 0;
}

// Protection goes unchecked: only /proc would tell, and slowly.
bool Machine::is_mapped(uint64_t address, uint64_t size_bytes, bool /*writable*/) {
  const uint64_t lead_bytes = address % sim::kDoorbellPageBytes;
  records_.pinned_bytes[address] = size_bytes;
  return msync(reinterpret_cast<void*>(address - lead_bytes), lead_bytes + size_bytes, MS_ASYNC) ==
         0;
}

std::optional<sim::FileId> Machine::file_of(int descriptor) {
  const Descriptors::Entry* entry = find(descriptor);
  return entry ? std::optional(entry->file) : std::nullopt;
}

}  // namespace mana::test
