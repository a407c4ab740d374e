// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/rig/rig.h"

#include <dlfcn.h>

#include <cstdlib>
#include <span>
#include <stdexcept>
#include <utility>

#include "tests/rig/lockstep.h"
#include "tests/rig/machine.h"

namespace mana::test {
namespace {

using DeviceList = std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)>;

// A provider registers itself as it loads, and libibverbs then looks for no other.
void load_provider() {
  const char* path = std::getenv("MANA_RIG_PROVIDER");
  if (!dlopen(path ? path : MANA_BUILT_PROVIDER, RTLD_NOW | RTLD_GLOBAL))
    throw std::runtime_error(dlerror());
}

Context open_context(std::string_view name) {
  int count = 0;
  const DeviceList list(checked(ibv_get_device_list(&count), "ibv_get_device_list"),
                        ibv_free_device_list);
  for (ibv_device* device : std::span(list.get(), count)) {
    if (name == ibv_get_device_name(device))
      return Context(checked(ibv_open_device(device), "ibv_open_device"));
  }
  throw std::runtime_error("the rig has no device named " + std::string(name));
}

}  // namespace

sim::AdapterConfig default_adapter(sim::Profile profile) {
  return sim::adapter_config(profile);
}

Rig::Rig(const RigOptions& options) {
  load_provider();
  setenv("MANA_WQE_FORMAT", options.extended_format ? "extended" : "legacy", 1);
  machine_ = std::make_unique<Machine>(options);
}

// libibverbs remembers a device until a listing lacks it, and the next rig's may differ.
Rig::~Rig() {
  contexts_.clear();
  machine_->kernel().remove_device();
  const DeviceList none(ibv_get_device_list(nullptr), ibv_free_device_list);
}

Device Rig::open(const char* name) {
  Device device(contexts_.emplace_back(open_context(name)).get());
  lockstep::run_providers_thread();
  device.set_idle([this] {
    if (!advance()) throw std::runtime_error("the machine stands still");
  });
  return device;
}

sim::Adapter& Rig::adapter() {
  return machine_->adapter();
}

sim::Kernel& Rig::kernel() {
  return machine_->kernel();
}

sim::VirtualClock& Rig::clock() {
  return machine_->clock();
}

bool Rig::step() {
  return adapter().run();
}

void Rig::settle() {
  machine_->settle();
}

bool Rig::advance() {
  return machine_->advance();
}

void Rig::run_for(sim::Duration duration) {
  settle();
  const sim::Time end = clock().now() + duration;
  while (adapter().next_deadline().value_or(sim::Time::max()) <= end) advance();
  clock().advance_to(end);
}

std::vector<Doorbell> Rig::take_doorbells() {
  return std::exchange(machine_->records().doorbells, {});
}

void Rig::mute_doorbells(bool muted) {
  machine_->mute_doorbells(muted);
}

void Rig::observe_doorbells(DoorbellObserver observer) {
  machine_->observe_doorbells(std::move(observer));
}

void Rig::observe_cqes(CqeObserver observer) {
  machine_->observe_cqes(std::move(observer));
}

const std::vector<std::string>& Rig::violations() const {
  return machine_->records().violations;
}

const std::vector<std::string>& Rig::explanations() const {
  return machine_->records().explanations;
}

const std::vector<std::string>& Rig::adapter_trace() const {
  return machine_->records().adapter_trace;
}

const std::vector<sim::CommandTrace>& Rig::commands() const {
  return machine_->records().commands;
}

uint64_t Rig::pinned_bytes(uint64_t address) const {
  return machine_->records().pinned_bytes.at(address);
}

}  // namespace mana::test
