// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A machine with a MANA device inside the test's own process. Stock libibverbs and an unmodified
// provider talk to the kernel and adapter models through the few libc calls that the rig takes
// over. There is no daemon and no thread, and time passes only when the test lets it.
//
//   Rig rig({.profile = sim::Profile::kExtended});
//   Device device = rig.open();   // from here on, as in tests/support/verbs.h
//
// The provider is this build's, or the file that MANA_RIG_PROVIDER names.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/adapter/adapter.h"
#include "sim/kernel/kernel.h"
#include "tests/support/device.h"

namespace mana::test {

enum class Doorbells {
  kDelivered,  // to the adapter model, before its next step or the next command
  kRecorded,   // for take_doorbells(): the test plays the adapter
  kIgnored,    // the page is plain memory
};

struct Doorbell {
  uint32_t offset;
  uint64_t value;

  bool operator==(const Doorbell&) const = default;
};

using DoorbellObserver = std::function<void(const Doorbell&)>;
using CqeObserver = std::function<void(const sim::QueueIds& qp, const gdma::Cqe&)>;

struct RigOptions {
  sim::Profile profile = sim::Profile::kLegacy;
  Doorbells doorbells = Doorbells::kDelivered;
  bool extended_format = false;  // sets MANA_WQE_FORMAT
  bool trace = false;            // keeps commands() and adapter_trace()
  bool unprivileged = false;
  std::optional<uint64_t> memlock_bytes;
  std::optional<sim::AdapterConfig> adapter;  // by default default_adapter(profile)
  sim::Wire* wire = nullptr;                  // by default a LoopbackWire; must outlive the rig
  std::shared_ptr<sim::Memory> memory;        // by default a LocalMemory
  std::optional<std::vector<sim::HostInterface>> interfaces;  // by default 127.0.0.1 and ::1
};

sim::AdapterConfig default_adapter(sim::Profile profile);

class Machine;

// One at a time, on one thread. It must outlive every verbs object made on it.
class Rig {
 public:
  explicit Rig(const RigOptions& options = {});
  ~Rig();

  // A new context, which the rig closes. Waiting on the Device advances the machine, and throws
  // when nothing is left that could end the wait.
  Device open(const char* name = "mana_0");

  // Both deliver waiting doorbells first.
  sim::Adapter& adapter();
  sim::Kernel& kernel();
  sim::VirtualClock& clock();

  // One Adapter::run(): whether more can be done right away.
  bool step();
  // Does all that can be done without time passing.
  void settle();
  // Settles, first moving the clock to the adapter's next deadline if there is nothing to do now.
  // False if there is none, so that the machine would stand still for ever.
  bool advance();
  // Does all that falls due in that time.
  void run_for(sim::Duration duration);

  // The stores since the last call, in order, with Doorbells::kRecorded.
  std::vector<Doorbell> take_doorbells();
  // While muted, the newest context's page is plain memory: stores are far quicker, and are lost.
  void mute_doorbells(bool muted);
  // Runs at the very moment of each trapped store, while the provider waits.
  void observe_doorbells(DoorbellObserver observer);
  // Runs for each CQE of the adapter model, and must not call back into the rig.
  void observe_cqes(CqeObserver observer);

  const std::vector<std::string>& violations() const;
  const std::vector<std::string>& explanations() const;
  const std::vector<std::string>& adapter_trace() const;
  const std::vector<sim::CommandTrace>& commands() const;
  // The size of the range that the kernel last pinned at this address.
  uint64_t pinned_bytes(uint64_t address) const;

 private:
  std::unique_ptr<Machine> machine_;
  std::vector<Context> contexts_;
};

}  // namespace mana::test
