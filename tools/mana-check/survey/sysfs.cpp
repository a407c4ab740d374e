// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/survey/sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tools/mana-check/base/handles.h"
#include "uapi/mana_abi.h"

namespace mana::check {
namespace {

std::vector<std::string> names_in(const char* directory) {
  std::vector<std::string> names;
  const Owned<DIR, closedir> listing(opendir(directory));
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names);
  return names;
}

std::string first_line(const std::string& path) {
  char line[128] = "";
  const Owned<FILE, fclose> file(fopen(path.c_str(), "re"));
  if (!file || !fgets(line, sizeof line, file.get())) return "";
  return {line, strcspn(line, "\n")};
}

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

Problem why_no_kernel_device() {
  if (has_adapter()) {
    return {"no-kernel-driver",
            "There is a MANA adapter, but the kernel has no RDMA device for it.",
            "Run 'modprobe mana_ib'; if that does not help, dmesg should say why."};
  }
  return {"no-device", "This machine has no MANA adapter.",
          "On Azure, choose a VM size with MANA and turn on accelerated networking. Elsewhere, try "
          "the simulator: mana-sim run -- mana-check"};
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
  if (error || open_error) {
    return {"cannot-open",
            fmt::format("{} cannot be opened: {}.", device, strerror(error ? error : open_error)),
            "Run again with VERBS_LOG_LEVEL=1 VERBS_LOG_FILE=/dev/stderr, and read dmesg."};
  }
  return {"no-provider", fmt::format("libibverbs found no provider for {}.", device),
          "Install a libmana built for this libibverbs, and see that a file in /etc/libibverbs.d "
          "names it."};
}

}  // namespace mana::check
