// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// This reads modprobe's files itself, because a cure must name the file to change, and libkmod does
// not tell where a rule came from.
#include "tools/mana-check/survey/modules.h"

#include <fmt/format.h>
#include <regex.h>

#include <algorithm>
#include <set>

#include "tools/mana-check/base/handles.h"
#include "tools/mana-check/survey/files.h"

namespace mana::check {
namespace {

bool has_line_like(const std::string& path, const char* pattern) {
  regex_t expression{};
  if (regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB) != 0) throw std::bad_alloc();
  const Owned<regex_t, regfree> compiled(&expression);
  return std::ranges::any_of(lines_of(path), [&](const std::string& line) {
    return regexec(compiled.get(), line.c_str(), 0, nullptr, 0) == 0;
  });
}

// Relative to the kernel's folder of modules, or empty if it has no such module.
std::string module_file(const std::string& kernel, const std::string& name) {
  for (const char* list : {"modules.builtin", "modules.dep"}) {
    for (const std::string& line : lines_of(fmt::format("/lib/modules/{}/{}", kernel, list))) {
      std::string file = line.substr(0, line.find(':'));
      if (file.find(fmt::format("/{}.ko", name)) != std::string::npos) return file;
    }
  }
  return "";
}

Problem blacklisted(const std::string& place, const std::string& cure) {
  return {"driver-blacklisted", fmt::format("{} keeps mana_ib from loading.", place), cure};
}

void find_blacklists(std::vector<Problem>& problems) {
  constexpr char kRule[] =
      R"(^\s*(blacklist\s+mana[-_]ib(\s|$)|install\s+mana[-_]ib\s+\S*\b(false|true)\b))";
  // A file hides those of the same name in the later folders.
  std::set<std::string> names;
  for (const char* parent : {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"}) {
    for (const std::string& name : names_in(fmt::format("{}/modprobe.d", parent))) {
      const std::string path = fmt::format("{}/modprobe.d/{}", parent, name);
      if (!name.ends_with(".conf") || !names.insert(name).second) continue;
      if (!has_line_like(path, kRule)) continue;
      problems.push_back(blacklisted(
          path, fmt::format("Remove the line about mana_ib from {}, and run 'modprobe mana_ib'. "
                            "Azure's HPC images have that line for VM sizes without Guest RDMA.",
                            path)));
    }
  }
  if (has_line_like("/proc/cmdline",
                    R"((^|\s)(modprobe\.|module_)blacklist=(\S*,)?mana[-_]ib(,|\s|$))")) {
    problems.push_back(blacklisted(
        "The kernel's command line",
        "Take mana_ib off the blacklist in the boot loader's configuration, and reboot."));
  }
}

Problem missing_driver(const std::string& kernel) {
  if (has_line_like("/boot/config-" + kernel, "^CONFIG_MANA_INFINIBAND=m")) {
    return {"driver-missing", fmt::format("The mana_ib of Linux {} is not installed.", kernel),
            fmt::format("Install the package with the rest of the kernel's modules, such as "
                        "Ubuntu's linux-modules-extra-{}.",
                        kernel)};
  }
  return {"driver-missing", fmt::format("Linux {} was built without mana_ib.", kernel),
          "Boot a kernel of 6.11 or later that has CONFIG_MANA_INFINIBAND, such as Ubuntu's "
          "linux-azure."};
}

// The kernel's own modules are under kernel/, and those that replace them under updates/ or extra/.
bool is_kernels_own(const std::string& file) {
  return file.starts_with("kernel/");
}

}  // namespace

std::vector<Problem> why_no_kernel_driver(const std::string& kernel) {
  constexpr char kNoDevice[] = "There is a MANA adapter, but the kernel has no RDMA device for it.";
  if (first_line("/sys/module/mana_ib/initstate") == "live") {
    return {{"no-kernel-driver", kNoDevice, "mana_ib is loaded, so dmesg should say why."}};
  }

  std::vector<Problem> problems;
  find_blacklists(problems);
  const std::string driver = module_file(kernel, "mana_ib");
  const std::string core = module_file(kernel, "ib_core");
  // A container sees no modules at all, which says nothing about its host's.
  const bool sees_modules = !lines_of(fmt::format("/lib/modules/{}/modules.dep", kernel)).empty();
  if (driver.empty() && sees_modules) problems.push_back(missing_driver(kernel));
  if (is_kernels_own(driver) && !core.empty() && !is_kernels_own(core)) {
    problems.push_back(
        {"foreign-ib-core",
         fmt::format("/lib/modules/{}/{} replaces the ib_core that mana_ib was built for.", kernel,
                     core),
         "Uninstall the kernel modules of OFED or DOCA, run 'depmod', and reboot. If another "
         "adapter needs them, use its driver from the kernel instead."});
  }
  if (problems.empty()) {
    problems.push_back({"no-kernel-driver", kNoDevice,
                        "Run 'modprobe mana_ib'; if that does not help, dmesg should say why."});
  }
  return problems;
}

}  // namespace mana::check
