// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Frames uverbs commands, as libibverbs would.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include "tests/kernel/computer.h"
#include "uapi/mana_abi.h"

namespace mana::test {

// What goes to the core, or to the driver, and how much room there is for the response.
struct CommandPart {
  Bytes request;
  size_t response_bytes = 0;
};

struct Attribute {
  template <class T>
  static Attribute in(uint16_t id, const T& value) {
    return {.id = id, .input = to_bytes(value)};
  }
  static Attribute out(uint16_t id, size_t size_bytes) { return {id, {}, size_bytes}; }
  // Also for a descriptor, and without a number for a handle that the method makes.
  static Attribute handle(uint16_t id, uint64_t number = 0) { return {id, {}, 0, number}; }

  uint16_t id;
  Bytes input;
  size_t output_bytes = 0;
  uint64_t number = 0;
  bool mandatory = true;
};

struct Outcome {
  // The handle that a create command gave, which must have succeeded.
  uint32_t handle() const;
  template <class T>
  T output(uint16_t attribute) const {
    return from_bytes<T>(outputs.at(attribute));
  }

  int error = 0;
  Bytes core;  // of a method, the number in its first attribute
  Bytes driver;
  std::map<uint16_t, Bytes> outputs;
  sim::FileId file{};
};

inline constexpr uint64_t kRing = 0x1000;  // the kernel lets rings overlap, so all lie here
inline constexpr uint32_t kRingBytes = 4096;
inline constexpr uint64_t kUserHandle = 0x1234'5678'9abc;

ib_uverbs_modify_qp to_init(uint32_t qp, uint8_t port);
ib_uverbs_modify_qp to_rtr(uint32_t qp, uint8_t port, uint8_t gid_index, const char* peer);

inline constexpr uapi::RssQpCommand kRssOnPort1{.rx_hash_function = uapi::RssQpCommand::kToeplitz,
                                                .port = 1};

// For the legacy format, whose send ring ends in a rollback area.
inline constexpr uapi::RcQpCommand kRcRings{{kRing, kRing, kRing, kRing},
                                            {kRingBytes + 16, kRingBytes, kRingBytes, kRingBytes}};

inline std::string_view rdma_node_of(sim::Profile profile) {
  return profile == sim::Profile::kLinux73 ? "uverbs1" : "uverbs0";
}

// An open device file with a context.
class Uverbs {
 public:
  explicit Uverbs(Program& of, std::string_view node_name = "uverbs0");

  // Sets the address of the response. The code says whether the framing is the extended one.
  Outcome write(uint32_t code, const CommandPart& core, const CommandPart& driver = {});
  Outcome method(uint16_t object, uint16_t method, const std::vector<Attribute>& attributes);
  // By the method that takes a handle, and has room for the counts of events if it reports them.
  Outcome destroy(uint16_t object, uint32_t handle);

  Outcome alloc_pd(const CommandPart& driver = {});
  Outcome reg_mr(uint32_t pd, uint64_t start, uint64_t length, uint32_t access = 0);
  Outcome create_channel();
  Outcome create_cq(uint32_t entries = 64, int channel = -1,
                    const uapi::CqCommand& driver = {kRing, uapi::CqCommand::kRnicCq});
  Outcome create_qp(ibv_qp_type type, uint32_t pd, uint32_t cq, const CommandPart& driver);
  Outcome create_rc_qp();  // with a PD and a CQ of its own
  Outcome modify_qp(const ib_uverbs_modify_qp& request);
  Outcome create_wq(uint32_t pd, uint32_t cq);
  Outcome create_table(uint32_t log_size, const std::vector<uint32_t>& wqs);
  Outcome create_rss_qp(uint32_t pd, uint32_t table,
                        const uapi::RssQpCommand& driver = kRssOnPort1);

  Program& program;
  const sim::FileId file;
  const Outcome context;  // its file is that of the asynchronous events
};

}  // namespace mana::test
