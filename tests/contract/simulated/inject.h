// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <vector>

namespace mana::test {

// Runs a program to its end. Throws unless that succeeds.
void run_program(std::vector<std::string> words);

// `mana-sim inject`, on the fabric that this process is in.
void inject(const std::string& event, const std::vector<std::string>& options = {});

}  // namespace mana::test
