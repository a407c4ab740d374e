// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/sim/mischief.h"

#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <sstream>

#include "gdma/doorbell.h"
#include "sim/protocol/calls.h"
#include "sim/protocol/control.h"
#include "sim/protocol/fabric.h"
#include "sim/protocol/socket.h"

namespace mana::test {
namespace {

namespace host = sim::host;

int connect_to_daemon(const char* socket_name, int type) {
  sockaddr_un address{};
  host::make_socket_address(getenv(host::kDirectoryVariable), socket_name, address);
  const int connection = socket(AF_UNIX, type, 0);
  check(::connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) ? errno : 0,
        "connect");
  return connection;
}

// Returns the descriptor that came with the reply, if any.
int call(int connection, const host::Request& request,
         host::PassedDescriptors passed = host::kNonePassed) {
  host::Reply reply;
  host::send_message(connection, request, passed);
  check(host::receive_message(connection, reply, passed), "a call of the daemon");
  return passed[0];
}

int connect_as_program() {
  static char image_mark = 0;
  const int connection = connect_to_daemon(host::kProgramSocket, SOCK_SEQPACKET);
  call(connection,
       {.call = host::Call::kHello,
        .argument = strtoull(getenv(host::kRunVariable), nullptr, 10),
        .address = reinterpret_cast<uintptr_t>(&image_mark)},
       {open("/proc/self/mem", O_RDWR), open("/proc/self/maps", O_RDONLY)});
  return connection;
}

int connect_as_command() {
  return connect_to_daemon(host::kControlSocket, SOCK_STREAM);
}

uint64_t inode_of(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return status.st_ino;
}

// Whether the daemon hangs up on a connection that repeats these bytes and never reads.
template <class Bytes>
bool is_turned_away(int connection, const Bytes& bytes) {
  for (int round = 0; round < 100'000; ++round) {
    if (send(connection, &bytes, sizeof bytes, MSG_NOSIGNAL) < 0) return true;
  }
  return false;
}

}  // namespace

std::string send_random_calls(Loopback& loop) {
  const int connection = connect_as_program();
  const std::array files{inode_of(loop.device.context()->cmd_fd),
                         inode_of(loop.device.context()->async_fd), inode_of(loop.channel->fd),
                         inode_of(open("/dev/infiniband/rdma_cm", O_RDWR)), uint64_t{}};
  Random random;
  std::array<uint32_t, 256> noise{};
  const auto any_number = [&] {
    const std::array<uint64_t, 6> kinds{random.next(),    random.below(64),
                                        ~uint64_t{},      kPageBytes,
                                        RDMA_VERBS_IOCTL, reinterpret_cast<uintptr_t>(&noise)};
    return kinds[random.below(kinds.size())];
  };
  for (int round = 0; round < 2000; ++round) {
    for (uint32_t& word : noise) word = random.one_in(2) ? random.below(32) : random.next();
    host::Request request{.call = static_cast<host::Call>(random.below(12)),
                          .file = files[random.below(files.size())],
                          .argument = any_number(),
                          .address = any_number(),
                          .size_bytes = any_number(),
                          .shared = random.below(2),
                          .shown_descriptor = static_cast<int32_t>(any_number())};
    request.name.fill('x');  // without an end
    close(call(connection, request));
  }
  const bool are_turned_away =
      is_turned_away(connect_as_program(), '?') &&
      is_turned_away(connection, host::Request{.call = host::Call::kSettle});
  return are_turned_away ? "turned away" : "tolerated";
}

std::string babble_on_control_socket(Loopback& /*loop*/) {
  const auto status = static_cast<uint32_t>(host::Topic::kStatus);
  const std::array<uint32_t, 2> endless_request{status, ~uint32_t{}};
  const std::array<uint32_t, 3> whole_request{status, 4, 0};
  const bool are_turned_away = is_turned_away(connect_as_command(), endless_request) &&
                               is_turned_away(connect_as_command(), whole_request);
  return are_turned_away ? "turned away" : "tolerated";
}

std::string shut_sockets_down(Loopback& loop) {
  const int connection = connect_as_program();
  const int doorbells = call(connection, {.call = host::Call::kMmap,
                                          .file = inode_of(loop.device.context()->cmd_fd),
                                          .size_bytes = kPageBytes,
                                          .shared = true});
  const int netlink = call(connection, {.call = host::Call::kNetlink});
  for (const int descriptor : {doorbells, netlink, connection, connect_as_command()}) {
    check(shutdown(descriptor, SHUT_WR) ? errno : 0, "shutdown");
  }
  return "ok";
}

// From a context that has no queue.
std::string ring_every_queue(Loopback& /*loop*/) {
  namespace doorbell = gdma::doorbell;
  const Device device;
  auto* page = static_cast<volatile uint64_t*>(
      mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, device.context()->cmd_fd, 0));
  for (uint32_t id = 0; id < 0x300; ++id) {
    for (const uint32_t offset : {doorbell::kSendQueue, doorbell::kRecvQueue, doorbell::kPsnArm,
                                  doorbell::kCompletionQueue}) {
      page[offset / sizeof *page] = doorbell::work_queue(id, 64, 1);
    }
  }
  return "rung";
}

std::string use_foreign_key(Loopback& /*loop*/) {
  const char* text = getenv("FOREIGN_MEMORY");
  Remote foreign;
  std::istringstream(text ? text : "") >> foreign.address >> foreign.rkey;
  Loopback as_remote;
  as_remote.requester.post(wr::write(1, {as_remote.source.sge()}, foreign));
  Loopback as_local;
  as_local.requester.post(
      wr::read(1, {{foreign.address, 8, foreign.rkey}}, as_local.source.remote()));
  return std::string(ibv_wc_status_str(as_remote.cq.wait().status)) + ", " +
         ibv_wc_status_str(as_local.cq.wait().status);
}

}  // namespace mana::test
