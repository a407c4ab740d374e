// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The vfio-user server, with the test in QEMU's place.
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "sim/pci/vfio/server.h"
#include "sim/protocol/socket.h"
#include "tests/pci/refused.h"

namespace mana::test {
namespace {

namespace vfio = pci::vfio;
using sim::host::Descriptor;

Descriptor memory_file(off_t size_bytes) {
  Descriptor file(memfd_create("guest", MFD_CLOEXEC));
  sim::host::checked(ftruncate(file.get(), size_bytes), "cannot size a file");
  return file;
}

class Qemu {
 public:
  Qemu() {
    std::array<int, 2> ends{};
    sim::host::checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "cannot make sockets");
    socket = Descriptor(ends[0]);
    server =
        std::make_unique<vfio::Server>(Descriptor(ends[1]), log, rack.network, rack.clock, 1, 1);
  }

  void put(const Bytes& bytes) const {
    sim::host::checked(::send(socket.get(), bytes.data(), bytes.size(), 0), "cannot send");
  }
  Bytes take() const {
    Bytes bytes(1 << 20);
    bytes.resize(
        std::max<ssize_t>(0, recv(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT)));
    return bytes;
  }
  // Returns the reply from its error number on.
  Bytes ask(uint16_t verb, const Bytes& body, int file = -1, uint32_t flags = 0) const {
    const vfio::Header header{7, vfio::Verb(verb), uint32_t(16 + body.size()), flags};
    sim::host::send_message(socket.get(), header, {file, -1});
    put(body);
    server->run();
    const Bytes reply = take();
    return reply.empty() ? reply : Bytes(reply.begin() + 12, reply.end());
  }

  RecordedLog log;
  Rack rack;
  Descriptor socket;
  std::unique_ptr<vfio::Server> server;
};

const Bytes kFine = hex("00000000");
const Bytes kInvalid = hex("16000000");

TEST(Vfio, TheDeviceDescribesItself) {
  const Qemu qemu;
  const Bytes version = qemu.ask(1, hex("0000 0000"));
  EXPECT_STREQ(reinterpret_cast<const char*>(&version.at(8)),
               R"({"capabilities":{"max_msg_fds":16}})");
  EXPECT_EQ(qemu.ask(4, Bytes(16)), hex("00000000 10000000 03000000 09000000 05000000"));
  EXPECT_EQ(qemu.ask(7, hex("10000000 00000000 02000000 00000000")),
            hex("00000000 10000000 01000000 02000000 10000000"));
  qemu.ask(10, hex("0000000000000000 07000000 06000000 ffffffffffff"));
  EXPECT_EQ(qemu.ask(9, hex("0000000000000000 07000000 0c000000")),
            hex("00000000 0000000000000000 07000000 0c000000 1414ba00 06041000 00000002"));
}

TEST(Vfio, BadRequestsGetAnErrorAndPostedOnesNoReply) {
  const Qemu qemu;
  EXPECT_EQ(qemu.ask(99, {}), hex("5f000000"));
  EXPECT_EQ(qemu.ask(9, Bytes(15)), kInvalid);
  EXPECT_EQ(qemu.ask(9, hex("fd0f000000000000 07000000 04000000")), kInvalid);
  EXPECT_EQ(qemu.ask(9, hex("feffffffffffffff 00000000 04000000")), kInvalid);
  EXPECT_EQ(qemu.ask(9, hex("0000000000000000 00000000 00000001")), kInvalid);
  EXPECT_EQ(qemu.ask(10, hex("0000000000000000 07000000 04000000 00")), kInvalid);
  EXPECT_EQ(qemu.ask(8, hex("14000000 24000000 02000000 0f000000 02000000")), kInvalid);
  EXPECT_EQ(qemu.ask(10, hex("0000010000000000 00000000 08000000 0000000000000000"), -1, 0x10),
            Bytes());
  EXPECT_TRUE(qemu.server->run());
}

TEST(Vfio, AMessageMayComeByteByByteButNotBeHuge) {
  const Qemu qemu;
  for (const uint8_t byte : hex("0700 0d00 11000000 00000000 00000000 00")) {
    EXPECT_EQ(qemu.take(), Bytes());
    qemu.put({byte});
    EXPECT_TRUE(qemu.server->run());
  }
  EXPECT_EQ(qemu.take(), hex("0700 0d00 10000000 01000000 00000000"));
  qemu.put(hex("0700 0d00 ffffff7f 00000000 00000000"));
  EXPECT_FALSE(qemu.server->run());
  EXPECT_TRUE(mentions(qemu.log.violations, "not vfio-user"));
}

TEST(Vfio, RepliesWaitForAClientThatDoesNotRead) {
  Qemu qemu;
  constexpr size_t kReads = 100;
  for (size_t i = 0; i < kReads; ++i) {
    qemu.put(hex("0700 0900 20000000 00000000 00000000 0000000000000000 00000000 00200000"));
  }
  const int room_bytes = 32 << 10;
  setsockopt(qemu.server->descriptor(), SOL_SOCKET, SO_SNDBUF, &room_bytes, sizeof room_bytes);
  qemu.server->run();
  EXPECT_TRUE(qemu.server->awaits_room());
  size_t received_bytes = 0;
  for (size_t i = 0; i < kReads && qemu.server->run(); ++i) received_bytes += qemu.take().size();
  EXPECT_EQ(received_bytes, kReads * (32 + 8192));
  qemu.socket = {};
  EXPECT_FALSE(qemu.server->run());
  EXPECT_EQ(qemu.log.violations, "");
}

TEST(Vfio, AnInterruptWaitsForItsEventfd) {
  const Qemu qemu;
  const Descriptor ram = memory_file(0x8000);
  EXPECT_EQ(qemu.ask(2, bytes_of(vfio::Map{32, 3, 0, 0, 0x8000}), ram.get()), kFine);
  qemu.ask(10, hex("0010000000000000 00000000 20000000"  // the mailbox, with vector 3
                   "010000000000 020000000000 030000000000 040000000000 0000 0300 01000000"));
  const Descriptor event(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  EXPECT_EQ(qemu.ask(8, hex("14000000 24000000 02000000 03000000 01000000"), event.get()), kFine);
  eventfd_t count = 0;
  eventfd_read(event.get(), &count);
  EXPECT_EQ(count, 1);
  uint8_t type = 0;
  EXPECT_EQ(pread(ram.get(), &type, 1, 0x100c), 1);
  EXPECT_EQ(type, 129);
}

TEST(Vfio, DmaReachesOnlyWhatIsMappedWithTheRight) {
  vfio::GuestMemory memory;
  const Descriptor file = memory_file(0x3000);
  const auto can_write = [&](uint64_t address, size_t size_bytes) {
    const pci::Frame data(size_bytes, std::byte{7});
    const sim::WritePiece piece{address, data.data(), size_bytes};
    return memory.write({&piece, 1}) == 1;
  };
  EXPECT_EQ(memory.map({32, 3, 0x2000, 0x5000, 0x1000}, file.get()), 0);
  EXPECT_EQ(memory.map({32, 3, 0, 0x6000, 0x1000}, file.get()), 0);
  EXPECT_EQ(memory.map({32, 1, 0, 0x7000, 0x1000}, file.get()), 0);
  EXPECT_EQ(memory.map({32, 3, 0, 0x4000, 0x2000}, file.get()), EEXIST);
  EXPECT_EQ(memory.map({32, 3, 0x2000, 0x9000, 0x2000}, file.get()), EINVAL);
  EXPECT_EQ(memory.map({32, 3, 0, ~0xfffull, 0x2000}, file.get()), EINVAL);

  EXPECT_TRUE(can_write(0x5fff, 2));
  std::array<std::byte, 2> seen{};
  const sim::ReadPiece piece{0x7000, seen.data(), seen.size()};
  EXPECT_EQ(memory.read({&piece, 1}), 1);
  EXPECT_EQ(seen, (std::array{std::byte{7}, std::byte{}}));
  EXPECT_FALSE(can_write(0x4fff, 2));
  EXPECT_FALSE(can_write(0x6fff, 2));
  EXPECT_FALSE(can_write(0x8000, 1));
  EXPECT_EQ(memory.unmap({24, 0, 0x6000, 0x1000}), 0);
  EXPECT_FALSE(can_write(0x6000, 1));
  EXPECT_TRUE(can_write(0x5000, 0x1000));
  EXPECT_EQ(memory.read({&piece, 1}), 1);
  EXPECT_EQ(memory.unmap({24, 0, 0x5000, 1 - 0x5000ull}), EINVAL);
  EXPECT_EQ(memory.unmap({24, 0, 0x5000, 0 - 0x5000ull}), 0);
  EXPECT_FALSE(can_write(0x5000, 1));
}

TEST(Vfio, TheGuestsShareOneLimitOnMappings) {
  const Descriptor file = memory_file(0x1000);
  const auto map_page = [&](vfio::GuestMemory& memory, uint64_t page) {
    return memory.map({32, 3, 0, page << 12, 0x1000}, file.get());
  };
  vfio::GuestMemory greedy;
  vfio::GuestMemory other;
  for (uint64_t page = 0; page < 60'000; ++page) ASSERT_EQ(map_page(greedy, page), 0);
  EXPECT_EQ(map_page(other, 0), ENOSPC);
  EXPECT_EQ(greedy.unmap({24, 0, 0, 0x1000}), 0);
  EXPECT_EQ(map_page(other, 0), 0);
  EXPECT_EQ(map_page(greedy, 0), ENOSPC);
}

}  // namespace
}  // namespace mana::test
