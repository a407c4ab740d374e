// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The generations of Linux that can be modelled, and what sets each apart.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace mana::sim {

// In order of age: a later profile has all that an earlier one has.
enum class Profile {
  kOldest,    // Linux 6.11
  kLegacy,    // Linux 6.18
  kLinux73,   // Linux 7.3, which tests/guest compares with Debian's build of it
  kExtended,  // Linux 7.4 with the kernel RC series
  kProposed,  // kExtended with libmana's own extensions, which no kernel has
};

inline constexpr std::array kProfiles{Profile::kOldest, Profile::kLegacy, Profile::kLinux73,
                                      Profile::kExtended, Profile::kProposed};

constexpr std::string_view name_of(Profile profile) {
  constexpr std::array kNames{"oldest", "legacy", "linux-7.3", "extended", "proposed"};
  return kNames[static_cast<size_t>(profile)];
}

constexpr std::optional<Profile> parse_profile(std::string_view name) {
  for (const Profile profile : kProfiles) {
    if (name_of(profile) == name) return profile;
  }
  return std::nullopt;
}

}  // namespace mana::sim
