// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What `mana-sim run` put in the environment, copied before the program can change it.
#pragma once

#include <array>
#include <climits>

namespace mana::sim::host {

// Each is empty if its variable is unset.
struct Settings {
  std::array<char, 128> directory;
  std::array<char, 24> run;
  std::array<char, 1024> redirected;
  std::array<char, PATH_MAX> provider;
};

const Settings& settings();

}  // namespace mana::sim::host
