// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace mana::check {

struct Options {
  enum class Action { kCheck, kReportOnly, kList, kHelp, kVersion };

  Action action = Action::kCheck;
  bool json = false;
  std::optional<std::string> device;
  std::optional<uint32_t> port;
  std::optional<uint32_t> gid_index;
  std::vector<std::string> only;
  std::chrono::seconds patience{5};
  std::optional<std::string> peer;
  bool listens = false;
  uint16_t tcp_port = 18517;
  std::string help;
};

struct UsageError : std::runtime_error {
  using runtime_error::runtime_error;
};

Options parse_options(int count, char** arguments);

}  // namespace mana::check
