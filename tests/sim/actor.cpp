// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A verbs program for the scripts in this folder. It connects two QPs and then does what each
// argument says, printing one line for each.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <string>

#include "tests/sim/loopback.h"
#include "tests/sim/mischief.h"
#include "tests/sim/threads.h"

namespace mana::test {
namespace {

std::string outcome(const void* created) {
  return created ? "ok" : strerrorname_np(errno);
}

std::string write_with_bad_key(Loopback& loop) {
  Remote target = loop.target.remote();
  target.rkey += 0x7700;
  loop.requester.post(wr::write(0, {loop.source.sge()}, target));
  return ibv_wc_status_str(loop.cq.wait().status);
}

std::string read_back(Loopback& loop) {
  loop.requester.post(wr::read(0, {loop.source.sge()}, loop.target.remote()));
  return ibv_wc_status_str(loop.cq.wait().status);
}

template <class Word>
std::string ring_nonsense(Loopback& loop) {
  void* page = mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, loop.device.context()->cmd_fd, 0);
  *static_cast<volatile Word*>(page) = 0x12'3454;  // the send queue of no QP
  munmap(page, kPageBytes);
  return "rung";
}

std::string map_second_page(Loopback& loop) {
  const void* page =
      mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, loop.device.context()->cmd_fd, kPageBytes);
  return outcome(page == MAP_FAILED ? nullptr : page);
}

// What the simulator sees of a provider whose mmap() goes straight to Linux.
std::string drop_unmapped_context(Loopback& loop) {
  ib_uverbs_get_context_resp response{};
  const struct {
    ib_uverbs_cmd_hdr header;
    uint64_t response;
  } request{{IB_USER_VERBS_CMD_GET_CONTEXT, sizeof request / 4, sizeof response / 4},
            reinterpret_cast<uintptr_t>(&response)};
  const std::string node = loop.device.context()->device->dev_name;
  const int file = open(("/dev/infiniband/" + node).c_str(), O_RDWR);
  const bool is_made = ::write(file, &request, sizeof request) > 0;
  close(file);
  return is_made ? "ok" : "failed";
}

std::string register_megabyte(Loopback& loop) {
  std::vector<char> memory(1 << 20);
  const Mr mr(
      ibv_reg_mr(loop.pd.get(), memory.data(), memory.size(), unsigned{IBV_ACCESS_LOCAL_WRITE}));
  return outcome(mr.get());
}

std::string loaded_provider(Loopback& /*loop*/) {
  std::ifstream maps("/proc/self/maps");
  const auto post_send = reinterpret_cast<uintptr_t>(Device().context()->ops.post_send);
  for (std::string line; std::getline(maps, line);) {
    const uintptr_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    if (post_send < end) return line.substr(line.find('/'));
  }
  return "none";
}

std::string wait_for_line(Loopback& /*loop*/) {
  std::cout << "pause: waiting" << std::endl;
  std::string line;
  std::getline(std::cin, line);
  return "over";
}

// More than a socket holds of their descriptions.
std::string pause_with_many_pds(Loopback& loop) {
  std::vector<Pd> kept;
  while (kept.size() < 999) kept.push_back(make_pd(loop.device));
  return wait_for_line(loop);
}

// Returns once another thread is waiting for the answer to a command, so the daemon must be
// stopped.
std::string start_command(Loopback& loop) {
  std::promise<pid_t> started;
  std::future<pid_t> thread_id = started.get_future();
  std::thread([&loop, started = std::move(started)]() mutable {
    started.set_value(gettid());
    ibv_port_attr port{};
    ibv_query_port(loop.device.context(), 1, &port);
  }).detach();
  await_system_call(thread_id.get(), SYS_recvmsg);
  return "asked";
}

std::string target_memory(Loopback& loop) {
  const Remote target = loop.target.remote();
  return std::to_string(target.address) + ' ' + std::to_string(target.rkey);
}

[[gnu::noinline]] std::string touch_forbidden_page(Loopback& /*loop*/) {
  void* page = mmap(nullptr, kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *static_cast<volatile char*>(page) = 1;
  return "survived";
}

[[gnu::noinline]] std::string overrun_heap(Loopback& loop) {
  const std::vector<char> memory(loop.writes + 1);
  return std::to_string(*(static_cast<const volatile char*>(memory.data()) + memory.size()));
}

using Act = std::function<std::string(Loopback&)>;

std::map<std::string, Act> known_acts() {
  return {
      {"write", [](Loopback& loop) { return loop.write() ? "ok" : "failed"; }},
      {"read", read_back},
      {"bad-key", write_with_bad_key},
      {"bad-doorbell", ring_nonsense<uint64_t>},
      {"short-doorbell", ring_nonsense<uint32_t>},
      {"second-page", map_second_page},
      {"unmapped-context", drop_unmapped_context},
      {"register", register_megabyte},
      {"provider", loaded_provider},
      {"pause", wait_for_line},
      {"pause-with-many-pds", pause_with_many_pds},
      {"pid", [](Loopback&) { return std::to_string(getpid()); }},
      {"qp", [](Loopback& loop) { return std::to_string(loop.responder.number()); }},
      {"part-id",
       [](Loopback& loop) { return std::to_string(loop.device.attributes().vendor_part_id); }},
      {"post", [](Loopback& loop) { return loop.post_write(), "ok"; }},
      {"start-command", start_command},
      {"alloc-pd",
       [](Loopback& loop) { return outcome(Pd(ibv_alloc_pd(loop.device.context())).get()); }},
      {"empty-cq",
       [](Loopback& loop) {
         return outcome(
             CqHandle(ibv_create_cq(loop.device.context(), 0, nullptr, nullptr, 0)).get());
       }},
      {"async",
       [](Loopback& loop) { return ibv_event_type_str(loop.device.wait_event().event_type); }},
      {"sleep-on-channel",
       [](Loopback& loop) {
         ibv_cq* cq = nullptr;
         void* context = nullptr;
         return outcome(ibv_get_cq_event(loop.channel.get(), &cq, &context) == 0 ? cq : nullptr);
       }},
      {"target", target_memory},
      {"untouched", [](Loopback& loop) { return loop.target.is_blank() ? "yes" : "no"; }},
      {"fault", touch_forbidden_page},
      {"overrun", overrun_heap},
      {"random-calls", send_random_calls},
      {"babble", babble_on_control_socket},
      {"shut-down", shut_sockets_down},
      {"ring-every-queue", ring_every_queue},
      {"foreign-key", use_foreign_key},
      {"abandon", [](Loopback&) -> std::string { _exit(0); }},
  };
}

}  // namespace
}  // namespace mana::test

int main(int count, char** arguments) {
  try {
    const auto acts = mana::test::known_acts();
    mana::test::Loopback loop;
    for (const std::string name : std::span(arguments + 1, count - 1)) {
      const std::string result = acts.at(name)(loop);
      std::cout << name << ": " << result << std::endl;
    }
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << "actor: " << failure.what() << '\n';
    return 1;
  }
}
