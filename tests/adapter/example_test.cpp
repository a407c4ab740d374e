// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// WQEs, doorbells and CQEs as literal bytes. The legacy WQEs are the output of Microsoft's
// provider; the extended and UD ones come from the structures of the Linux driver.
#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

constexpr uint64_t kRemote = 0x1122'3344'5566'7788;
constexpr uint32_t kBufferA = 0x1000;
constexpr uint32_t kBufferB = 0x2000;

// The examples use keys 0x500, 0x1100, 0x2200 and 0x3300.
class Example {
 public:
  explicit Example(const DriverOptions& options) : bed(config()), a(bed, options), b(bed, options) {
    a.connect_to(b);
    b.connect_to(a);
    skip_to_key(0x1100);
    a.register_memory(kData, kDataBytes, kAllRights);
    skip_to_key(0x2200);
    granted(bed.adapter.create_mr({b.pd, b.memory, kData, 0x10000, kRemote, kAllRights}));
    a.memory->put(kData + kBufferA, pattern(2500, 1));
    a.memory->put(kData + kBufferB, pattern(16, 2));
    b.memory->put(kData, pattern(2600, 3));
  }

  void skip_to_key(uint32_t key) {
    for (uint32_t made = 0; made + 0x100 != key;) {
      made = granted(bed.adapter.create_mr({a.pd, a.memory, kUnregistered, 0x2000, 0x9000'0000}));
    }
  }
  void ring(uint32_t offset, uint64_t value) { bed.adapter.ring(a.page, offset, value); }
  Bytes cqe(uint32_t index) const { return a.memory->get(Driver::kCqRing + 64 * index, 64); }

  Testbed bed;
  Driver a;
  Driver b;

 private:
  static sim::AdapterConfig config() {
    sim::AdapterConfig result = extended_adapter();
    result.numbering.first_key_index = 1;
    return result;
  }
};

Bytes cqe_bytes(std::string_view start, std::string_view trailer) {
  Bytes bytes = hex(start);
  bytes.resize(60);
  for (const uint8_t byte : hex(trailer)) bytes.push_back(byte);
  return bytes;
}

// The legacy examples start at unit 125, which 41 WQEs of three units and one of two lead to. The
// SSN is then 43 higher than in the originals, whose counters were preset.
class LegacyExample : public Example {
 public:
  LegacyExample() : Example({.first_psn = 0xff'fffe - 42}) {
    const Segment empty{1, 0, 0};
    for (int i = 0; i < 41; ++i) a.post({.opcode = kWrite, .sges = {empty, empty, empty}});
    a.post({.opcode = kWrite});
    bed.settle();
    a.retire_all();
    b.post_receive({b.data(0x8000, 4096)});
    b.post_receive({});
  }

  void send() {
    put(0xfa0,
        "01000000 02060044 42feffff 2b000000 00000000 00000000 00000000 00000000"
        "00100000 007f0000 00110000 c4090000 00000000 00000000 00000000 00000000");
    put(0x1000, "524c424b 10000000 7d000000 7d000000");
    ring(0x000, 0x0000'0fe0'0000'0104);
  }
  void write_with_immediate_across_the_end() {
    put(0xfe0, "00000000 01070044 06010000 2c000000 44332211 88776655 00220000 10000000");
    put(0x000, "d4c3b2a1 00000000 00000000 00000000 00200000 007f0000 00110000 10000000");
    a.set_rollback(125, 127);
    ring(0x000, 0x0000'1020'0000'0104);
  }
  void fenced_read() {
    a.memory->put(Driver::kReadRing,
                  hex("00000000 01020040 02000000 00000000 00100000 007f0000 00110000 c4090000"));
    put(0x020,
        "01000000 02060004 67020000 2d000000 44332211 88776655 00220000 c4090000"
        "01000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000");
    a.set_rollback(125, 129);
    ring(0x400, 0x0000'0020'0100'0209);
    ring(0x000, 0x0000'1060'0000'0104);
  }

 private:
  void put(uint32_t offset, std::string_view digits) {
    a.memory->put(Driver::kSendRing + offset, hex(digits));
  }
};

TEST(Example, LegacySendWriteAndReadAcrossTheEndOfTheRingAndOfThePsns) {
  LegacyExample e;
  e.ring(0x408, 0x00ff'fffe'0100'0209);
  e.send();
  e.write_with_immediate_across_the_end();
  e.bed.settle();
  EXPECT_EQ(e.cqe(0), cqe_bytes("07000000 2c00001f 01000000", "09020020"));
  EXPECT_EQ(e.b.bytes(0x8000, 2500), pattern(2500, 1));
  EXPECT_EQ(e.b.bytes(0, 16), pattern(16, 2));
  EXPECT_EQ(e.b.poll(), (Completions{{3, e.b.ids.recv, false, 0, 2500, 0, 0, 0},
                                     {6, e.b.ids.recv, false, 0, 16, 1, 0xa1b2c3d4, 32}}));

  e.fenced_read();
  e.ring(0x408, 0x0000'0004'0100'0209);
  e.bed.settle();
  EXPECT_EQ(e.cqe(1), cqe_bytes("07000000 2d00001f 04000000", "09020020"));
  EXPECT_EQ(e.a.bytes(kBufferA, 2500), e.b.bytes(0, 2500));
  EXPECT_TRUE(e.bed.violations.empty());
}

TEST(Example, LegacyRequestsAreResentThroughTheRollbackArea) {
  LegacyExample e;
  e.bed.wire.drops = [](const sim::Packet&) { return true; };
  e.send();
  e.write_with_immediate_across_the_end();
  e.fenced_read();
  e.bed.settle();
  e.bed.wire.drops = {};
  e.a.next_psn = 5;
  EXPECT_TRUE(finishes(e.bed, e.a));
}

TEST(Example, RemoteAccessError) {
  LegacyExample e;
  granted(e.bed.adapter.destroy_key(0x2200));
  e.send();
  e.write_with_immediate_across_the_end();
  e.fenced_read();
  e.bed.settle();
  EXPECT_EQ(e.cqe(0), cqe_bytes("22620100 2b000062 01000000", "09020020"));
}

TEST(Example, ReceiveWithImmediateAndItsEvent) {
  Example e({.first_psn = 0x100'0050 - 130});
  for (int i = 0; i < 130; ++i) {
    e.a.post_receive({});
    e.b.post({.opcode = kSend});
    e.bed.settle();
  }
  e.a.memory->put(Driver::kRecvRing + 0x40,
                  hex("00000000 02020000 00000000 00000000 00100000 007f0000 00110000 c4090000"
                      "00200000 007f0000 00110000 10000000 00000000 00000000 00000000 00000000"));
  e.ring(0x400, 0x0000'1080'0100'0208);
  e.ring(0x800, 0x8000'00c2'0000'0031);
  e.b.post({.opcode = kSendImm, .sges = {e.b.data(0, 100)}, .operand = 0xa1b2c3d4});
  e.bed.settle();
  EXPECT_EQ(e.cqe(2), cqe_bytes("04000000 64000000 50000000 d4c3b2a1 40100000", "08020060"));
  EXPECT_EQ(e.a.bytes(kBufferA, 100), pattern(100, 3));
  EXPECT_EQ(e.bed.cq_events, std::vector{0x31u});
}

TEST(Example, ExtendedWriteThenRegisterReadAndInvalidate) {
  Example e({.extended = true});
  SparseMemory& memory = *e.a.memory;
  e.b.post_receive({});
  memory.put(Driver::kSendRing,
             hex("23000000 05070044 06000100 01000000 44332211 88776655 00220000 d4090000"
                 "d4c3b2a1 00000000 00000000 00000000 00100000 007f0000 00110000 c4090000"
                 "00200000 007f0000 00110000 10000000"));
  e.ring(0x000, 0x0000'0080'0000'0104);
  e.bed.settle();
  EXPECT_EQ(e.b.bytes(2500, 16), pattern(16, 2));
  EXPECT_EQ(e.b.poll(), (Completions{{6, e.b.ids.recv, false, 0, 2516, 0x102, 0xa1b2c3d4}}));

  uint64_t pages[2];
  granted(e.bed.adapter.dma_addresses(e.a.register_memory(kData + 0x8000, 0x2000, 0), 0, pages));
  ASSERT_EQ(pages[0], 0x8000'1000);
  ASSERT_EQ(pages[1], 0x8000'5000);
  e.skip_to_key(0x3300);
  ASSERT_EQ(granted(e.bed.adapter.create_fmr(e.a.pd, 2)), 0x3300);
  memory.put(kUnregistered, hex("01100080 00000000 01500080 00000000"));
  memory.put(kUnregistered + 0x40,
             hex("00000000 0000cb02 00000000 00000000 00020010 00000000 00180000 00000000"));
  memory.put(Driver::kMmqRing,
             hex("20000000 010f0000 0a010000 02000000 01330000 00000000 00000000 00000000"
                 "00000000 03010000 00000000 00000000 00000090 00000000 00050000 80000000"
                 "20000000 01670000 4c020000 03000000 01330000 00000000 00000000 00000000"
                 "00000000 06010000 00000000 00000000 01000000 00000000 00000000 00000000"));
  memory.put(Driver::kReadRing,
             hex("00000000 01020040 03010000 02000000 00020010 00000000 01330000 c4090000"));
  memory.put(Driver::kSendRing + 0x80,
             hex("24000000 05370004 67030100 02000000 44332211 88776655 00220000 c4090000"
                 "01000000 02000000 00000000 00000000 01000000 00000000 00000000 00000000"));
  e.ring(0x400, 0x0000'0020'0000'0209);
  e.ring(0x000, 0x0000'0040'0000'0106);
  e.ring(0x000, 0x0000'0100'0000'0104);
  e.ring(0x000, 0x0000'0080'0000'0106);
  e.bed.settle();
  EXPECT_EQ(e.bed.explanations, "");
  EXPECT_EQ(e.a.bytes(0x8200, 2500), pattern(2500, 1));
  EXPECT_EQ(e.cqe(0), cqe_bytes("08000000 05010000 02000000", "06010021"));
}

TEST(Example, DatagramWithItsAddressVector) {
  sim::AdapterConfig config;
  config.numbering = {.first_send_queue = 0x110, .first_recv_queue = 0x308, .first_key_index = 3};
  Testbed bed(config);
  const DriverOptions options{
      .transport = sim::Transport::kUd, .first_psn = 4, .attributes = {.qkey = 0x1111'1111}};
  Driver a(bed, options);
  Driver b(bed, options);
  a.connect_to(b);
  b.connect_to(a);
  sim::Gid second = Driver::kGid;
  second[15] = 2;
  granted(bed.adapter.set_port_addresses(1, {}, std::array{Driver::kGid, second}));
  ASSERT_EQ(granted(bed.adapter.create_mr({a.pd, a.memory, kUnregistered, 48, 0x9000'1000})),
            0x500);
  while (a.register_memory(kData, kDataBytes, 0) != 0x1100) {
  }
  a.memory->put(kUnregistered,
                hex("00000000 00000000 0000ffff 0200000a 55443322 110223c1 00000000 00000000"
                    "00000000 0100000a 4000a001 00000000"));
  a.post({.opcode = kUdSend, .sges = {{0x9000'1000, 0x500, 48}}, .signaled = false});

  a.memory->put(kData + kBufferB, pattern(16, 2));
  b.post_receive({b.data(0, 56)});
  a.memory->put(Driver::kSendRing + 0x40,
                hex("00000000 020e0004 40050000 0c030000 11111111 00000000 00000000 00000000"
                    "00100090 00000000 00050000 30000000 00200000 007f0000 00110000 10000000"));
  bed.adapter.ring(a.page, 0x000, 0x0000'0080'0000'0110);
  bed.settle();
  EXPECT_EQ(a.memory->get(Driver::kCqRing, 64), cqe_bytes("01000000 40000000", "10010021"));
  EXPECT_EQ(b.poll(), (Completions{{1, 0x30c, false, 0, 56, 0x308}}));
  EXPECT_EQ(b.bytes(20, 20), hex("45680044 00004000 4011263f 0a000001 0a000002"));
  EXPECT_EQ(b.bytes(40, 16), pattern(16, 2));
  const sim::Route& route = bed.wire.sent.back().route;
  EXPECT_EQ(route.dest_mac, (sim::Mac{0x02, 0x11, 0x22, 0x33, 0x44, 0x55}));
  EXPECT_EQ(route.udp_source_port, 0xc123);
}

}  // namespace
}  // namespace mana::test
