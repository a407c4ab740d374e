// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Makes the calls of DPDK's mana driver in its order, and prints what manadv returns and what the
// kernel is told. It is built against Microsoft's header and library, and runs on both libraries.
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <stdexcept>

#include MANADV_HEADER

#include "tests/rig/rig.h"

namespace mana::test {
namespace {

constexpr uint32_t kQueues = 4;
constexpr uintptr_t kPort = 1;

// At a fixed address, so that the addresses in two runs' commands are equal.
class Arena {
 public:
  Arena()
      : start_(static_cast<char*>(mmap(reinterpret_cast<void*>(0x2000'0000'0000), kBytes,
                                       PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0))) {
    if (start_ == MAP_FAILED) check(errno, "mmap");
  }
  ~Arena() { munmap(start_, kBytes); }

  void* take(size_t size_bytes) {
    void* memory = start_ + used_bytes_;
    used_bytes_ += (size_bytes + 4095) & ~size_t{4095};
    return used_bytes_ <= kBytes ? memory : nullptr;
  }

 private:
  static constexpr size_t kBytes = 16 << 20;

  char* start_;
  size_t used_bytes_ = 0;
};

Arena& arena() {
  static Arena instance;
  return instance;
}

// DPDK sets them from a temporary before each queue, with the NUMA node as their data.
void set_allocators(ibv_context* context, uintptr_t node) {
  manadv_ctx_allocators allocators{.alloc =
                                       [](size_t size_bytes, void* data) {
                                         fmt::print("alloc {} on node {}\n", size_bytes, data);
                                         return arena().take(size_bytes);
                                       },
                                   .free =
                                       [](void* memory, void*) {
                                         if (memory) fmt::print("free {}\n", memory);
                                       },
                                   .data = reinterpret_cast<void*>(node)};
  check(manadv_set_context_attr(context, MANADV_CTX_ATTR_BUF_ALLOCATORS, &allocators),
        "manadv_set_context_attr");
}

std::string in_hex(const std::vector<std::byte>& bytes) {
  std::string text;
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned>(byte));
  return text;
}

class Port {
 public:
  Port(Rig& rig, const char* device_name) : rig_(rig), context_(rig.open(device_name).context()) {
    printed_commands_ = rig_.commands().size();
  }

  void probe() {
    ibv_device_attr_ex attr{};
    check(ibv_query_device_ex(context_, nullptr, &attr), "ibv_query_device_ex");
    const ibv_device_attr& a = attr.orig_attr;
    fmt::print("part {} raw caps {} ports {} QPs {} descriptors {} SGEs {} MRs {} of {}\n",
               a.vendor_part_id, attr.raw_packet_caps, a.phys_port_cnt, a.max_qp,
               std::min(a.max_qp_wr, a.max_cqe), a.max_sge, a.max_mr, a.max_mr_size);

    pd_.reset(checked(ibv_alloc_pd(context_), "ibv_alloc_pd"));
    ibv_parent_domain_init_attr parent{.pd = pd_.get(),
                                       .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                       .pd_context = reinterpret_cast<void*>(kPort)};
    parent_.reset(checked(ibv_alloc_parent_domain(context_, &parent), "ibv_alloc_parent_domain"));
    mr_.reset(checked(
        ibv_reg_mr(pd_.get(), arena().take(1 << 16), 1 << 16, unsigned{IBV_ACCESS_LOCAL_WRITE}),
        "ibv_reg_mr"));
    print_commands();
  }

  void start() {
    for (uint32_t i = 0; i < kQueues; ++i) start_send_queue(i);
    for (uint32_t i = 0; i < kQueues; ++i) start_receive_queue(i);
    start_rss();
    for (const ReceiveQueue& queue : receive_queues_) describe(queue);
    print_commands();
  }

  void stop() {
    for (SendQueue& queue : send_queues_) {
      queue.qp.reset();
      queue.cq.reset();
    }
    rss_qp_.reset();
    table_.reset();
    for (ReceiveQueue& queue : receive_queues_) {
      queue.wq.reset();
      queue.cq.reset();
      queue.channel.reset();
    }
    print_commands();
  }

 private:
  struct SendQueue {
    CqHandle cq;
    QpHandle qp;
  };
  struct ReceiveQueue {
    Channel channel;
    CqHandle cq;
    std::unique_ptr<ibv_wq, int (*)(ibv_wq*)> wq{nullptr, ibv_destroy_wq};
  };

  static int depth_of(uint32_t queue) { return std::array{64, 256, 1000, 2048}[queue]; }

  void start_send_queue(uint32_t index) {
    SendQueue& queue = send_queues_[index];
    set_allocators(context_, index);
    queue.cq.reset(
        checked(ibv_create_cq(context_, depth_of(index), nullptr, nullptr, 0), "ibv_create_cq"));
    ibv_qp_init_attr attr{
        .send_cq = queue.cq.get(),
        .recv_cq = queue.cq.get(),
        .cap = {.max_send_wr = static_cast<uint32_t>(depth_of(index)), .max_send_sge = 15},
        .qp_type = IBV_QPT_RAW_PACKET};
    queue.qp.reset(checked(ibv_create_qp(parent_.get(), &attr), "ibv_create_qp"));

    manadv_qp qp{};
    manadv_cq cq{};
    manadv_obj objects{.qp = {queue.qp.get(), &qp}, .cq = {queue.cq.get(), &cq}};
    check(manadv_init_obj(&objects, MANADV_OBJ_QP | MANADV_OBJ_CQ), "manadv_init_obj");
    fmt::print("SQ {} at {}: {} entries, {} bytes, port offset {}\n", qp.sq_id, qp.sq_buf,
               qp.sq_count, qp.sq_size, qp.tx_vp_offset);
    describe(cq, qp.db_page);
  }

  void start_receive_queue(uint32_t index) {
    ReceiveQueue& queue = receive_queues_[index];
    set_allocators(context_, index + kQueues);
    queue.channel.reset(checked(ibv_create_comp_channel(context_), "ibv_create_comp_channel"));
    queue.cq.reset(checked(ibv_create_cq(context_, depth_of(index), nullptr, queue.channel.get(),
                                         static_cast<int>(index) % context_->num_comp_vectors),
                           "ibv_create_cq"));
    ibv_wq_init_attr attr{.wq_type = IBV_WQT_RQ,
                          .max_wr = static_cast<uint32_t>(depth_of(index)),
                          .max_sge = 1,
                          .pd = parent_.get(),
                          .cq = queue.cq.get()};
    queue.wq.reset(checked(ibv_create_wq(context_, &attr), "ibv_create_wq"));
  }

  void start_rss() {
    std::array<ibv_wq*, kQueues> wqs{};
    for (uint32_t i = 0; i < kQueues; ++i) wqs[i] = receive_queues_[i].wq.get();
    ibv_rwq_ind_table_init_attr table{.log_ind_tbl_size = 2, .ind_tbl = wqs.data()};
    table_.reset(checked(ibv_create_rwq_ind_table(context_, &table), "ibv_create_rwq_ind_table"));

    std::array<uint8_t, 40> key{};
    for (size_t i = 0; i < key.size(); ++i) key[i] = 7 * i + 1;
    ibv_qp_init_attr_ex attr{
        .qp_type = IBV_QPT_RAW_PACKET,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_RX_HASH | IBV_QP_INIT_ATTR_IND_TABLE,
        .pd = parent_.get(),
        .rwq_ind_tbl = table_.get(),
        .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, key.size(), key.data(),
                         IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4}};
    rss_qp_.reset(checked(ibv_create_qp_ex(context_, &attr), "ibv_create_qp_ex"));
  }

  void describe(const ReceiveQueue& queue) {
    manadv_cq cq{};
    manadv_rwq wq{};
    manadv_obj objects{.cq = {queue.cq.get(), &cq}, .rwq = {queue.wq.get(), &wq}};
    check(manadv_init_obj(&objects, MANADV_OBJ_CQ | MANADV_OBJ_RWQ), "manadv_init_obj");
    fmt::print("WQ {} at {}: {} entries, {} bytes\n", wq.wq_id, wq.buf, wq.count, wq.size);
    describe(cq, wq.db_page);
  }

  // DPDK rings doorbells itself, so the page must be the context's real one.
  void describe(const manadv_cq& cq, void* doorbell_page) {
    static_cast<volatile uint64_t*>(doorbell_page)[0x800 / 8] = cq.cq_id;
    fmt::print("CQ {} at {}: {} entries, {} doorbell seen\n", cq.cq_id, cq.buf, cq.count,
               rig_.take_doorbells().size());
  }

  void print_commands() {
    for (; printed_commands_ < rig_.commands().size(); ++printed_commands_) {
      const sim::CommandTrace& command = rig_.commands()[printed_commands_];
      fmt::print("{} = {}: {} [{}] [{}]\n", command.name, command.error, command.details,
                 in_hex(command.driver_request), in_hex(command.driver_response));
    }
  }

  Rig& rig_;
  ibv_context* context_;
  size_t printed_commands_ = 0;
  Pd pd_;
  Pd parent_;
  Mr mr_;
  std::array<SendQueue, kQueues> send_queues_;
  std::array<ReceiveQueue, kQueues> receive_queues_;
  std::unique_ptr<ibv_rwq_ind_table, int (*)(ibv_rwq_ind_table*)> table_{nullptr,
                                                                         ibv_destroy_rwq_ind_table};
  QpHandle rss_qp_;
};

// Restarts the port once, as reconfiguring it does.
void run_port(sim::Profile profile) {
  fmt::print("profile {}\n", name_of(profile));
  Rig rig({.profile = profile, .doorbells = Doorbells::kRecorded, .trace = true});
  Port port(rig, profile == sim::Profile::kOldest ? "mana_0" : "manae_0");
  port.probe();
  for (int run = 0; run < 2; ++run) {
    port.start();
    port.stop();
  }
}

void print_pd_numbers(sim::Profile profile) {
  Rig rig({.profile = profile});
  ibv_context* context = rig.open().context();
  for (const uint32_t flags : {0u, uint32_t{MANADV_PD_FLAGS_SHORT_PDN}}) {
    const Pd pd(manadv_alloc_pd(context, flags));
    manadv_pd number{};
    manadv_obj objects{.pd = {pd.get(), &number}};
    const int error = pd ? manadv_init_obj(&objects, MANADV_OBJ_PD) : errno;
    fmt::print("PD with flags {} on {}: error {}, number {}\n", flags, name_of(profile), error,
               number.pdn);
  }
}

}  // namespace
}  // namespace mana::test

int main() {
  using mana::sim::Profile;
  try {
    for (const Profile profile : {Profile::kOldest, Profile::kLegacy, Profile::kExtended}) {
      mana::test::run_port(profile);
      mana::test::print_pd_numbers(profile);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
