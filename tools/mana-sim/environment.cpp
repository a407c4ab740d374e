// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/environment.h"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "sim/kernel/kernel.h"
#include "sim/protocol/fabric.h"

namespace mana::sim::host {
namespace {

namespace fs = std::filesystem;

constexpr char kPreloadFile[] = "libmana-sim-preload.so";
constexpr char kDriverName[] = "libmana";  // libibverbs appends the suffix
constexpr char kProviderFile[] = "libmana" MANA_PROVIDER_SUFFIX;

std::string variable(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

void set_variable(const char* name, const std::string& value) {
  checked(value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1),
          "cannot set the environment");
}

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ':' + second;
}

void prepend(const char* name, const std::string& element) {
  set_variable(name, joined(element, variable(name)));
}

void remove_element(const char* name, const std::string& element) {
  std::string list = ':' + variable(name) + ':';
  const size_t at = list.find(':' + element + ':');
  if (at == std::string::npos) return;
  list.erase(at, element.size() + 1);
  set_variable(name, list.size() > 1 ? list.substr(1, list.size() - 2) : "");
}

// The loader's variables cannot quote these characters, so such a path is reached through a link.
fs::path listable_path(const Surroundings& surroundings) {
  constexpr char kSpecial[] = " :;$";
  if (surroundings.libraries.find_first_of(kSpecial) == std::string_view::npos) {
    return surroundings.libraries;
  }
  const std::string link =
      fmt::format("{}/lib{}", surroundings.directory.path(), surroundings.run_number);
  if (link.find_first_of(kSpecial) != std::string::npos) {
    throw std::runtime_error(
        fmt::format("LD_PRELOAD can name neither {} nor {}: both contain a "
                    "space, a colon, a semicolon or a dollar sign",
                    surroundings.libraries, link));
  }
  fs::create_directory_symlink(surroundings.libraries, link);
  return link;
}

// A run inside another makes its own choice of provider.
void withdraw_outer_provider() {
  const fs::path outer = fs::path(variable(kProviderVariable)).parent_path();
  if (outer.empty()) return;
  remove_element("RDMAV_DRIVERS", outer / kDriverName);
  remove_element("LD_LIBRARY_PATH", outer);
  set_variable(kProviderVariable, "");
}

std::string redirected_paths() {
  std::string paths = kDeviceDirectory;
  for (const std::string_view root : Kernel::sysfs_roots()) paths += fmt::format(" /sys/{}", root);
  return paths;
}

}  // namespace

std::string find_libraries(Provider provider) {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path libraries = (programs / MANA_INSTALLED_LIBRARIES).lexically_normal();
  if (!exists(libraries / kPreloadFile)) libraries = programs.parent_path() / "lib";  // build tree
  if (!exists(libraries / kPreloadFile)) {
    throw std::runtime_error(fmt::format("{} is missing", (libraries / kPreloadFile).string()));
  }
  if (provider == Provider::kOurs && !exists(libraries / kProviderFile)) {
    throw std::runtime_error(fmt::format("{} is missing; build it, or choose --provider system",
                                         (libraries / kProviderFile).string()));
  }
  return libraries;
}

void export_surroundings(const Surroundings& surroundings) {
  const fs::path libraries = listable_path(surroundings);
  set_variable(kFabricVariable, std::string(surroundings.fabric));
  set_variable(kDirectoryVariable, surroundings.directory.path());
  set_variable(kRunVariable, std::to_string(surroundings.run_number));
  set_variable(kRedirectedVariable, redirected_paths());

  // Last, because a sanitizer's runtime that is preloaded has to come first. One that is linked
  // in objects to any preloaded library, unless told not to.
  remove_element("LD_PRELOAD", libraries / kPreloadFile);
  set_variable("LD_PRELOAD", joined(variable("LD_PRELOAD"), libraries / kPreloadFile));
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");

  withdraw_outer_provider();
  if (surroundings.provider == Provider::kOurs) {
    prepend("RDMAV_DRIVERS", libraries / kDriverName);
    prepend("LD_LIBRARY_PATH", libraries);  // for programs that link libmana.so.1
    set_variable(kProviderVariable, libraries / kProviderFile);
  }
}

}  // namespace mana::sim::host
