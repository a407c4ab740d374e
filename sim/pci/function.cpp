// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/function.h"

#include "sim/pci/firmware/firmware.h"
#include "sim/pci/firmware/refusal.h"

namespace mana::sim::pci {
namespace {

// Locally administered.
Mac mac_of(uint8_t guest, uint8_t port) {
  return {2, 0, 0, 0, guest, port};
}

// The bytes of an object at `start` that an access names, unless it leaves the object.
template <class Byte>
std::span<Byte> accessed(std::span<Byte> object, uint64_t start, uint64_t offset, size_t size) {
  if (offset < start || offset - start + size > object.size()) return {};
  return object.subspan(offset - start, size);
}

}  // namespace

Function::Function(Surroundings surroundings)
    : surroundings_(std::move(surroundings)),
      ports_{{{surroundings_.network, mac_of(surroundings_.guest, 1), true},
              {surroundings_.network, mac_of(surroundings_.guest, 2), false}}} {}

Function::~Function() = default;

void Function::read(uint64_t offset, std::span<std::byte> data) const {
  std::ranges::fill(data, std::byte{});
  const auto show = [&](std::span<const std::byte> object, uint64_t start) {
    std::ranges::copy(accessed(object, start, offset, data.size()), data.begin());
  };
  show(std::as_bytes(std::span(&kRegisters, 1)), 0);
  show(std::as_bytes(std::span(&mailbox_, 1)), kRegisters.mailbox_offset);
}

void Function::write(uint64_t offset, std::span<const std::byte> data) {
  uint64_t value = 0;
  if (is_doorbell(offset) && data.size() == sizeof value) {
    std::memcpy(&value, data.data(), sizeof value);
    const uint64_t position = offset - kRegisters.doorbells_offset;
    // A driver's last interrupt may still ring after it has destroyed the channel.
    if (!firmware_) return;
    return firmware_->ring(position / kRegisters.doorbell_page_bytes,
                           position % kRegisters.doorbell_page_bytes, value);
  }
  const std::span<std::byte> mailbox = std::as_writable_bytes(std::span(&mailbox_, 1));
  const std::span target = accessed(mailbox, kRegisters.mailbox_offset, offset, data.size());
  if (target.empty()) {
    return surroundings_.log.violation(
        fmt::format("ignored a store of {} bytes at {:#x}: it is no whole doorbell, and not in the "
                    "mailbox",
                    data.size(), offset));
  }
  std::ranges::copy(data, target.begin());
  if (&target.back() == &mailbox.back()) answer_mailbox();
}

// Either message ends all that an earlier driver left behind.
void Function::answer_mailbox() {
  const uint32_t type = Mailbox::MessageType::get(mailbox_.header);
  mailbox_.header = Mailbox::MessageType::put(type) | Mailbox::IsAnswer::put(true);
  try {
    require(type == Mailbox::kEstablish || type == Mailbox::kDestroy, "there is no type {}", type);
    firmware_.reset();
    if (type == Mailbox::kDestroy) return;
    firmware_ = std::make_unique<Firmware>(surroundings_, ports_, mailbox_);
  } catch (const Refusal& refusal) {
    mailbox_.header |= Mailbox::Status::put(uint32_t(refusal.code));
    surroundings_.log.violation("refused a message in the mailbox: " + refusal.reason);
  }
}

void Function::reset() {
  firmware_.reset();
  mailbox_ = {};
}

void Function::run() {
  for (SwitchPort& port : ports_) {
    // Without the adapter behind it, a port takes RoCE packets as any other frames.
    if (!firmware_ || !port.carries_rdma()) port.turn_packets_into_frames();
    if (!firmware_) port.frames().clear();
  }
  if (firmware_) firmware_->run();
}

std::optional<Time> Function::next_deadline() const {
  std::optional<Time> deadline = firmware_ ? firmware_->next_deadline() : std::nullopt;
  for (const SwitchPort& port : ports_) deadline = earlier(deadline, port.next_arrival());
  return deadline;
}

}  // namespace mana::sim::pci
