// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/survey/conda.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tools/mana-check/base/handles.h"

namespace mana::check {
namespace {

// A process can have only one libibverbs, so this program runs again with the other one. It is
// named from its own folder, because LD_PRELOAD cannot hold every path.
nlohmann::json report_with_condas_libibverbs() {
  const std::string command = fmt::format(
      R"(cd "$CONDA_PREFIX/lib" && CONDA_PREFIX= LD_PRELOAD="$LD_PRELOAD ./libibverbs.so.1" )"
      "/proc/{}/exe --report-only --json",
      getpid());
  // NOLINTNEXTLINE(cert-env33-c): no text of the user's is part of the command.
  const Owned<FILE, pclose> output(popen(command.c_str(), "re"));
  return output ? nlohmann::json::parse(output.get(), nullptr, false) : nlohmann::json();
}

// An installation has the links that libibverbs looks for in a folder of their own, and a build
// tree has them beside the library.
std::string driver_name_of(const std::filesystem::path& libmana) {
  const std::filesystem::path links = libmana.parent_path() / "libibverbs";
  return (access(links.c_str(), F_OK) == 0 ? links : libmana.parent_path()) / "libmana";
}

}  // namespace

std::optional<Problem> check_conda_environment(const Device& device) {
  const char* prefix = getenv("CONDA_PREFIX");
  if (!prefix || !*prefix || !(device.abilities & kLibmana)) return std::nullopt;
  const std::string library = fmt::format("{}/lib/libibverbs.so.1", prefix);
  if (access(library.c_str(), F_OK) != 0) return std::nullopt;

  nlohmann::json report = report_with_condas_libibverbs();
  if (!report.is_object()) return std::nullopt;  // the loader has said why, on stderr
  std::string provider = "no provider";
  for (const nlohmann::json& other : report["devices"]) {
    if (other.at("name") != device.name) continue;
    if (other.at("provider_is_libmana")) return std::nullopt;
    provider = other.at("provider");
  }
  return Problem{
      "other-libibverbs",
      fmt::format("Programs of the active conda environment use {}, which gives {} to {}.", library,
                  device.name, provider),
      fmt::format("Set RDMAV_DRIVERS={} for them.", driver_name_of(device.provider)), true};
}

}  // namespace mana::check
