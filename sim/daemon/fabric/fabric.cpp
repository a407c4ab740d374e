// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/fabric/fabric.h"

#include <fmt/format.h>

#include "sim/adapter/frame.h"

namespace mana::sim::host {
namespace {

// A program that polls answers a packet within this time, and waking the daemon from another core
// costs more. Lingering longer would keep the core from a program that shares it.
constexpr Duration kLinger = std::chrono::microseconds(8);

// perftest, for one, lets its client connect while its server is still about to listen. On Linux
// the server wins that race, but here each of its commands sleeps and may lose the core. So a
// request waits for a listener, for one to two of these periods.
constexpr Duration kRequestPatience = std::chrono::milliseconds(250);

// Captures packets as they are sent, so also those that are then lost.
class TappedWire final : public Wire {
 public:
  TappedWire(std::unique_ptr<Wire> wire, Reports& reports)
      : wire_(std::move(wire)), reports_(reports) {}

  void send(const Packet& packet, Time now) override {
    if (reports_.is_capturing()) {
      serialize_frame(packet, frame_);
      reports_.capture(frame_);
    }
    wire_->send(packet, now);
  }
  std::span<const Packet> receive(Time now) override { return wire_->receive(now); }
  std::optional<Time> next_arrival() const override { return wire_->next_arrival(); }

 private:
  std::unique_ptr<Wire> wire_;
  Reports& reports_;
  std::vector<std::byte> frame_;
};

KernelOptions kernel_options(const FabricOptions& options) {
  return {.profile = *options.profile,
          .memlock_bytes = options.memlock_bytes,
          .unprivileged = *options.unprivileged,
          .part_id = options.part_id,
          .udev_names = *options.udev_names,
          .no_guest_rdma = *options.no_guest_rdma,
          .trace = true,  // a run that wants the trace may join at any time
          .keeps_early_requests = true};
}

}  // namespace

WireFaults wire_faults(const FabricOptions& options) {
  return {.loss = *options.loss,
          .reordering = *options.reorder,
          .delay = *options.delay,
          .seed = *options.seed};
}

Fabric::Fabric(const FabricOptions& options, Reports& reports)
    : options_(options.completed()),
      reports_(reports),
      wire_(std::make_unique<TappedWire>(make_wire(wire_faults(options_)), reports)),
      adapter_(adapter_config(*options_.profile), *this, *wire_, *this),
      kernel_(kernel_options(options_), adapter_, *this) {}

std::optional<Duration> Fabric::work() {
  const std::optional<Duration> rest = run_adapter();
  if (!kernel_.has_early_requests()) return rest;
  if (now() >= next_aging_) {
    kernel_.age_early_requests();
    next_aging_ = now() + kRequestPatience;
  }
  return std::min(rest.value_or(Duration::max()), next_aging_ - now());
}

std::optional<Duration> Fabric::run_adapter() {
  if (reports_.is_backed_up()) return std::nullopt;
  const uint64_t sent_before = sent_packets();
  if (adapter_.run()) return Duration::zero();
  if (sent_packets() != sent_before) linger_until_ = now() + kLinger;
  if (now() < linger_until_) return Duration::zero();
  const std::optional<Time> deadline = adapter_.next_deadline();
  return deadline ? std::optional(*deadline - now()) : std::nullopt;
}

void Fabric::catch_up() {
  constexpr int kRounds = 8;  // enough for a short message to arrive and be acknowledged
  for (int round = 0; round < kRounds && !reports_.is_backed_up() && adapter_.run(); ++round) {
  }
}

void Fabric::inject(Injection injection) {
  using Event = Injection::Event;
  if (kernel_.status().removed) throw std::runtime_error("the device was removed");
  switch (injection.event) {
    case Event::kPortDown:
    case Event::kPortUp:
      if (kernel_.set_port_active(injection.number, injection.event == Event::kPortUp)) return;
      throw std::runtime_error(fmt::format("the device has no port {}", injection.number));
    case Event::kQpFatal:
      if (kernel_.make_qp_fatal(injection.number)) return;
      throw std::runtime_error(fmt::format(
          "there is no QP {0} ({0:#x}) that could fail; `mana-sim status` lists the QPs",
          injection.number));
    case Event::kRemoveDevice:
      kernel_.remove_device();
      return;
  }
  throw std::runtime_error("unknown event");
}

uint64_t Fabric::sent_packets() const {
  uint64_t packets = 0;
  for (uint32_t port = 1; port <= adapter_.config().limits.ports; ++port) {
    packets += adapter_.counters(port).tx_packets;
  }
  return packets;
}

Time Fabric::now() const {
  return std::chrono::steady_clock::now().time_since_epoch();
}

void Fabric::violation(PageId page, std::string_view what) {
  reports_.violation(reports_.owner_of(page), what);
}

void Fabric::explanation(PageId page, uint32_t /*qp_number*/, std::string_view why) {
  reports_.note(reports_.owner_of(page), why);
}

void Fabric::trace(PageId page, std::string_view line) {
  reports_.trace(reports_.owner_of(page), line);
}

}  // namespace mana::sim::host
