// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/firmware.h"

namespace mana::sim::pci {
namespace {

AdapterConfig config_on(std::shared_ptr<Memory> bus) {
  return {.features = {.extended_wqes = true, .fmr_in_oob = true}, .bus = std::move(bus)};
}

static_assert(kRegisters.doorbells_offset +
                  (Limits().max_pages + 1) * kRegisters.doorbell_page_bytes <=
              kRegisterBarBytes);

// A page stands for a program, whose process the device cannot know.
std::string about_page(PageId page, std::string_view text) {
  return fmt::format("page {}: {}", page, text);
}

}  // namespace

Firmware::Firmware(const Surroundings& surroundings, std::span<SwitchPort> ports,
                   const Mailbox& mailbox)
    : surroundings_(surroundings),
      rdma_port_(ports.front()),
      core_(config_on(surroundings.bus), *this, *this, *this, surroundings.machine,
            surroundings.log),
      ethernet_(core_, ports),
      channel_(core_, mailbox) {
  core_.adapter.set_tracing(core_.log.is_tracing());
}

void Firmware::ring(PageId page, uint32_t offset, uint64_t value) {
  if (!core_.queues.ring(page, offset, value)) core_.adapter.ring(page, offset, value);
}

void Firmware::run() {
  ethernet_.run();
  bool is_busy = run_adapter();
  if (!channel_.has_work()) return;
  // Hardware would have carried a short message to its end before a later command arrived.
  constexpr int kHeadStartRounds = 8;
  for (int round = 0; round < kHeadStartRounds && is_busy; ++round) is_busy = run_adapter();
  channel_.serve();
}

// Returns whether there may be more to do.
bool Firmware::run_adapter() {
  core_.adapter.receive(rdma_port_.receive_packets());
  return core_.adapter.run() || rdma_port_.next_arrival();
}

std::optional<Time> Firmware::next_deadline() const {
  if (channel_.has_work() || ethernet_.has_work()) return Time::zero();
  const std::optional<Time> deadline = core_.adapter.next_deadline();
  return deadline ? std::optional(*deadline * surroundings_.clock_divisor) : std::nullopt;
}

void Firmware::violation(PageId page, std::string_view what) {
  core_.log.violation(about_page(page, what));
}

void Firmware::explanation(PageId page, uint32_t /*qp_number*/, std::string_view why) {
  core_.log.note(about_page(page, why));
}

void Firmware::trace(PageId page, std::string_view line) {
  core_.log.trace(about_page(page, line));
}

}  // namespace mana::sim::pci
