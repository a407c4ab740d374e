// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <functional>
#include <span>

#include "tools/mana-check/base/options.h"
#include "tools/mana-check/selftest/side.h"

namespace mana::check {

struct Check {
  const char* name;
  uint32_t needs;  // abilities
  void (*run)(Side&);
  const char* claim;
};

// Runs checks, each in a new process, so that a provider's crash or endless loop is one failure.
// The calls throw std::runtime_error if the two sides lose each other.
class Runner {
 public:
  using Listener = std::function<void(Result)>;

  Runner(std::span<const Check> checks, const Device& device, const Route& route,
         const Options& options);

  void lead(const Link& link, const Listener& listener);
  void follow(const Link& link, const Listener& listener);
  // With a child process for the other side.
  void run_alone(const Listener& listener);

 private:
  void agree_on_terms(const Link& link);
  Result run(const Check& check, const Link& link) const;
  Message run_own_side(const Check& check, const Link& link) const;
  std::chrono::seconds time_limit() const { return 12 * setting_.patience; }

  std::span<const Check> checks_;
  const Options& options_;
  Setting setting_;
};

}  // namespace mana::check
