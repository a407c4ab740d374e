// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/survey/sysfs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tools/mana-check/survey/files.h"
#include "tools/mana-check/survey/modules.h"
#include "uapi/mana_abi.h"

namespace mana::check {
namespace {

bool holds_id(const std::string& path, uint16_t id) {
  return first_line(path) == fmt::format("{:#06x}", id);
}

bool has_adapter() {
  return std::ranges::any_of(names_in("/sys/bus/pci/devices"), [](const std::string& slot) {
    const std::string function = "/sys/bus/pci/devices/" + slot;
    return holds_id(function + "/vendor", uapi::kPciVendor) &&
           (holds_id(function + "/device", uapi::kPciVirtualFunction) ||
            holds_id(function + "/device", uapi::kPciPhysicalFunction));
  });
}

std::string node_of(const std::string& device) {
  for (const std::string& node : names_in("/sys/class/infiniband_verbs")) {
    if (first_line("/sys/class/infiniband_verbs/" + node + "/ibdev") == device) {
      return "/dev/infiniband/" + node;
    }
  }
  return "";
}

// access() would miss a refusal by a container's device rules.
int error_of_opening(const std::string& node) {
  const int fd = open(node.c_str(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return errno;
  close(fd);
  return 0;
}

}  // namespace

std::vector<std::string> kernel_devices() {
  std::vector<std::string> devices = names_in("/sys/class/infiniband");
  std::erase_if(devices, [](const std::string& name) {
    return !holds_id("/sys/class/infiniband/" + name + "/device/vendor", uapi::kPciVendor);
  });
  return devices;
}

std::vector<Problem> why_no_kernel_device(const std::string& kernel) {
  if (has_adapter()) return why_no_kernel_driver(kernel);
  return {
      {"no-device", "This machine has no MANA adapter.",
       "On Azure, choose a VM size with MANA and turn on accelerated networking. Elsewhere, try "
       "the simulator: mana-sim run -- mana-check"}};
}

Problem why_unusable(const std::string& device, int open_error) {
  const std::string node = node_of(device);
  if (node.empty()) {
    return {"no-uverbs", fmt::format("The kernel does not offer {} to programs.", device),
            "Run 'modprobe ib_uverbs'."};
  }
  const int error = error_of_opening(node);
  if (error == ENOENT) {
    return {"no-device-node", fmt::format("{}, the node of {}, is missing.", node, device),
            "In a container, pass /dev/infiniband in. Otherwise run 'udevadm trigger'."};
  }
  if (error == EACCES || error == EPERM) {
    return {"no-permission", fmt::format("This user may not open {}, for {}.", node, device),
            "Install the rdma-core package, whose udev rules open the node to all users. In a "
            "container, allow the device."};
  }
  const char* soft_verbs = getenv("MANA_SOFT_VERBS");
  const std::string_view setting = soft_verbs ? soft_verbs : "";
  if (open_error == EINVAL && !setting.empty() && setting != "0" && setting != "1") {
    return {"bad-setting", fmt::format("MANA_SOFT_VERBS is '{}'.", setting),
            "Unset it, or set it to 0 or 1."};
  }
  if (error || open_error) {
    return {"cannot-open",
            fmt::format("{} cannot be opened: {}.", device, strerror(error ? error : open_error)),
            "Run again with VERBS_LOG_LEVEL=1 VERBS_LOG_FILE=/dev/stderr, and read dmesg."};
  }
  return {
      "no-provider", fmt::format("libibverbs found no provider for {}.", device),
      "Install libmana's package, and see that a file in /etc/libibverbs.d names it. If libmana "
      "has declined this libibverbs, it has said why on standard error."};
}

}  // namespace mana::check
