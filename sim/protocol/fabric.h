// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A fabric's directory, and the variables by which `mana-sim run` leads programs to it.
#pragma once

namespace mana::sim::host {

inline constexpr char kProgramSocket[] = "program";  // for calls.h
inline constexpr char kControlSocket[] = "control";  // for control.h
inline constexpr char kTreeDirectory[] = "root";     // stands for / in redirected paths
inline constexpr char kDeviceDirectory[] = "/dev/infiniband";
// This directory is redirected, so that it lists the device, but the host's entries in it are not.
inline constexpr char kPciListing[] = "/sys/bus/pci/devices";

inline constexpr char kDirectoryVariable[] = "MANA_SIM_FABRIC_DIR";
// The number of the `mana-sim run` that is to print what the daemon says about the program.
inline constexpr char kRunVariable[] = "MANA_SIM_RUN";
// The absolute paths that are redirected, with spaces between them.
inline constexpr char kRedirectedVariable[] = "MANA_SIM_REDIRECTED";
// The only provider file that may open the device. Unset, any may.
inline constexpr char kProviderVariable[] = "MANA_SIM_PROVIDER";

}  // namespace mana::sim::host
