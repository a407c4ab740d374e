// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// All that mana-check finds out, and its two printed forms.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mana::check {

// Bits, since the two sides of a self-test use what both have.
enum Ability : uint32_t {
  kRc = 1 << 0,
  kUc = 1 << 1,
  kUd = 1 << 2,
  kExtendedWqes = 1 << 3,
  kFastRegistration = 1 << 4,
  kDeviceMemory = 1 << 5,
  kMemoryWindows = 1 << 6,
  kPdNumbers = 1 << 7,
  kLibmana = 1 << 8,
  kSrq = 1 << 9,
  kUdOverUdp = 1 << 10,
};

std::vector<std::string> names_of_abilities(uint32_t abilities);

struct Problem {
  std::string name;
  std::string description;
  std::string cure;
  bool is_warning = false;
};

struct Gid {
  uint32_t index;
  ibv_gid value;
};

struct Port {
  uint8_t number;
  ibv_port_attr attributes;
  std::optional<ib_uverbs_query_port_resp> kernel_attributes;
  std::vector<Gid> gids;  // of RoCE v2
};

struct Device {
  std::string name;
  std::string provider;
  ibv_device_attr_ex attributes{};
  // Before the provider has corrected them.
  std::optional<ib_uverbs_query_device_resp> kernel_attributes;
  int completion_vectors = 0;
  uint32_t abilities = 0;
  bool uses_extended_wqes = false;
  std::vector<Port> ports;
  std::optional<Problem> memory_problem;

  const ibv_device_attr& limits() const { return attributes.orig_attr; }
  bool has_rdma() const { return limits().max_qp_rd_atom > 0; }
};

struct Host {
  std::string kernel;
  std::string architecture;
  long page_bytes = 0;
  std::string libibverbs;
  std::optional<uint64_t> locked_bytes_limit;
};

// Where the self-test's packets start and end.
struct Route {
  std::string device;
  uint8_t port = 0;
  Gid source{};
  ibv_gid destination{};
};

enum class Verdict : uint8_t { kPassed, kSkipped, kFailed };

// What one side of a check saw of the adapter, whatever the verdict. It travels between the sides
// as it is, so it has a fixed size and every bit pattern is a valid value.
struct Sightings {
  struct Error {
    uint16_t vendor_code;
    uint8_t status;  // IBV_WC_SUCCESS in an unused slot
    uint8_t is_receive;

    bool operator==(const Error&) const = default;
  };

  void add(const ibv_wc& failed, bool is_receive);

  std::array<Error, 9> errors{};  // each kind once
  uint32_t events = 0;            // a bit for each ibv_event_type
  uint32_t cq_ring_entries_tried = 0;
  uint32_t cq_ring_entries_taken = 0;
};

struct Result {
  std::string name;
  std::string claim;
  Verdict verdict;
  std::string detail;
  Sightings own;
  Sightings other;
};

struct Report {
  Host host;
  std::vector<Device> devices;
  std::vector<Problem> problems;
  std::optional<Route> route;
  std::vector<Result> results;

  size_t count(Verdict verdict) const;
  bool is_good() const;
};

std::string address_text(const ibv_gid& gid);

// Prints what has been added to the report since the last call.
class TextPrinter {
 public:
  explicit TextPrinter(const Report& report) : report_(report) {}
  void print_survey();
  void print_news();
  void print_summary();

 private:
  const Report& report_;
  size_t problems_printed_ = 0;
  size_t results_printed_ = 0;
};

void print_json(const Report& report);

}  // namespace mana::check
