// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sim/adapter/adapter.h"
#include "sim/adapter/faulty_wire.h"
#include "sim/daemon/fabric/reports.h"
#include "sim/kernel/kernel.h"
#include "sim/protocol/control.h"

namespace mana::sim::host {

// Of options that are completed.
WireFaults wire_faults(const FabricOptions& options);

// The kernel and adapter models, joined to each other and to the real clock.
class Fabric final : private Clock, private Events, private Host {
 public:
  // How the models reach the programs. All must be set before the first program is served.
  struct Outlets {
    std::function<void(FileId, bool)> set_readable;
    std::function<void(PageId)> take_doorbells;
    std::function<void(const CommandTrace&)> trace_command;
  };

  Fabric(const FabricOptions& options, Reports& reports);

  const FabricOptions& options() const { return options_; }
  Adapter& adapter() { return adapter_; }
  Kernel& kernel() { return kernel_; }
  Outlets& outlets() { return outlets_; }

  // Lets the models do some work. Returns how long they can then rest; nothing means for ever.
  std::optional<Duration> work();
  // Gives the adapter the head start over a command that hardware would have.
  void catch_up();

  // Throws std::runtime_error if there is no such device, port or QP.
  void inject(Injection injection);

 private:
  std::optional<Duration> run_adapter();
  uint64_t sent_packets() const;

  Time now() const override;

  void completion(uint32_t cq_id) override { kernel_.on_completion(cq_id); }
  void qp_fatal(uint32_t qp_number) override { kernel_.on_qp_fatal(qp_number); }
  void violation(PageId page, std::string_view what) override;
  void explanation(PageId page, uint32_t qp_number, std::string_view why) override;
  void trace(PageId page, std::string_view line) override;
  void take_doorbells(PageId page) override { outlets_.take_doorbells(page); }

  void set_readable(FileId file, bool readable) override { outlets_.set_readable(file, readable); }
  void trace(const CommandTrace& command) override { outlets_.trace_command(command); }

  FabricOptions options_;
  Reports& reports_;
  Outlets outlets_;
  std::unique_ptr<Wire> wire_;
  Adapter adapter_;
  Kernel kernel_;
  Time linger_until_{};
  Time next_aging_{};
};

}  // namespace mana::sim::host
