// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/path.h"

#include <cstdio>
#include <cstring>
#include <string_view>

#include "sim/preload/connection.h"
#include "sim/preload/settings.h"
#include "sim/protocol/fabric.h"

namespace mana::sim::host {
namespace {

// What follows `prefix` and its slashes in `path`, or null. A run of slashes counts as one.
const char* below(std::string_view prefix, const char* path) {
  for (const char expected : prefix) {
    if (*path != expected) return nullptr;
    path += expected == '/' ? std::strspn(path, "/") : 1;
  }
  return *path == '/' || *path == '\0' ? path + std::strspn(path, "/") : nullptr;
}

bool is_redirected(const char* path) {
  if (const char* entry = below(kPciListing, path); entry && !*entry) {
    return settings().directory[0];
  }
  for (const char* root = settings().redirected.data(); *root; root += std::strspn(root, " ")) {
    const size_t length = std::strcspn(root, " ");
    if (below({root, length}, path)) return true;
    root += length;
  }
  return false;
}

}  // namespace

Path::Path(const char* path) : path_(path) {
  if (!path || *path != '/' || !is_redirected(path)) return;
  const int length = snprintf(redirected_.data(), redirected_.size(), "%s/%s%s",
                              settings().directory.data(), kTreeDirectory, path);
  if (static_cast<size_t>(length) >= redirected_.size()) return;  // longer than any in the tree
  path_ = redirected_.data();

  Request request{.call = Call::kRefresh};
  if (const char* name = below(kDeviceDirectory, path)) node_name_ = name;
  snprintf(request.name.data(), request.name.size(), "%s", node_name_);
  device_number_ = call_daemon(request).value;
}

void hide_redirection(char* path) {
  const char* directory = settings().directory.data();
  const char* in_fabric = *directory ? below(directory, path) : nullptr;
  const char* in_tree = in_fabric ? below(kTreeDirectory, in_fabric) : nullptr;
  if (in_tree && *in_tree) std::memmove(path + 1, in_tree, std::strlen(in_tree) + 1);
}

}  // namespace mana::sim::host
