// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What only software UD has: its sockets, and what strangers may send to them.
#include <arpa/inet.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <list>
#include <set>

#include "tests/contract/device/ud_fixture.h"
#include "tests/support/heap.h"

namespace mana::test {
namespace {

constexpr uint16_t kFirstUdpPort = 61440;
constexpr uint16_t kUdpPorts = 1024;

uint16_t udp_port_of(uint32_t qp_num) {
  return kFirstUdpPort + (qp_num >> 2) % kUdpPorts;
}

// The ports of this process's UDP sockets.
std::set<uint16_t> open_udp_ports() {
  std::set<uint16_t> ports;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    int protocol = 0;
    sockaddr_in6 address{};  // its port lies where IPv4's does
    socklen_t protocol_bytes = sizeof protocol;
    socklen_t address_bytes = sizeof address;
    if (getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &protocol_bytes) == 0 &&
        protocol == IPPROTO_UDP &&
        getsockname(fd, reinterpret_cast<sockaddr*>(&address), &address_bytes) == 0) {
      ports.insert(ntohs(address.sin6_port));
    }
  }
  return ports;
}

// A plain UDP socket on the loopback interface.
class Stranger {
 public:
  explicit Stranger(uint16_t port) : fd_(socket(AF_INET, SOCK_DGRAM, 0)) {
    const sockaddr_in address = at("127.0.0.1", port);
    check(bind(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) ? errno : 0,
          "bind");
  }
  Stranger(const Stranger&) = delete;
  Stranger& operator=(const Stranger&) = delete;
  ~Stranger() { close(fd_); }

  void send(const std::vector<uint8_t>& bytes, const Qp& to, const char* host = "127.0.0.1") const {
    const sockaddr_in address = at(host, udp_port_of(to.number()));
    const auto* any = reinterpret_cast<const sockaddr*>(&address);
    check(sendto(fd_, bytes.data(), bytes.size(), 0, any, sizeof address) < 0 ? errno : 0,
          "sendto");
  }
  bool has_mail() const { return is_readable(fd_); }
  std::vector<uint8_t> receive() const {
    std::vector<uint8_t> bytes(5000);
    bytes.resize(recv(fd_, bytes.data(), bytes.size(), 0));
    return bytes;
  }

 private:
  static sockaddr_in at(const char* host, uint16_t port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(host)}};
  }

  int fd_;
};

class UdOverUdp : public Ud {
 protected:
  void SetUp() override {
    if (profile() == Profile::kProposed) GTEST_SKIP() << "this kernel has UD";
    if (!std::getenv("MANA_TEST_OWN_NETWORK")) GTEST_SKIP() << "this needs a network of its own";
    Ud::SetUp();
    stranger_qp = 3;
    while (open_udp_ports().contains(udp_port_of(stranger_qp))) stranger_qp += 4;
    stranger.emplace(udp_port_of(stranger_qp));
  }

  // The format, spelt out. The payload is `length` bytes of kBlank.
  static std::vector<uint8_t> wire_bytes(uint32_t to, uint32_t from, size_t length,
                                         uint32_t immediate = 0) {
    std::vector<uint8_t> bytes{'M', 'U', 'D', '1'};
    for (const uint32_t word : {to, from, Path{}.qkey, immediate}) {
      for (const int shift : {24, 16, 8, 0}) bytes.push_back(word >> shift);
    }
    bytes.resize(bytes.size() + length, kBlank);
    return bytes;
  }
  std::vector<uint8_t> forged(size_t length) const {
    return wire_bytes(b.qp.number(), stranger_qp, length);
  }

  uint32_t stranger_qp = 0;
  std::optional<Stranger> stranger;
};

TEST_F(UdOverUdp, V129_AQpHoldsOnePortOfTheRangeForAsLongAsItExists) {
  stranger.reset();
  EXPECT_EQ(open_udp_ports(), std::set({udp_port_of(a.qp.number()), udp_port_of(b.qp.number())}));
  EXPECT_EQ(a.qp.number() % 4, 3U);
  a.qp.destroy();
  b.qp.destroy();
  EXPECT_EQ(open_udp_ports(), std::set<uint16_t>());
}

TEST_F(UdOverUdp, V129_WhenAllPortsAreTakenCreateGivesEnomem) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max<rlim_t>(files.rlim_cur, 2 * kUdpPorts);
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) GTEST_SKIP() << "too few files may be open";
  std::list<Qp> others;
  for (size_t taken = open_udp_ports().size(); taken < kUdpPorts; ++taken) {
    others.push_back(a.make_qp(a.send_cq, a.recv_cq, kOptions));
  }
  const auto attr = init_attributes(a.pd.get(), a.send_cq, a.recv_cq, kOptions);
  EXPECT_EQ(qp_refusal(attr), ENOMEM);
  others.pop_front();
  EXPECT_EQ(qp_refusal(attr), 0);
  expect_delivery(datagram(1, 10), 10);
}

TEST_F(UdOverUdp, V129_WithoutSoftVerbsThereIsNoUd) {
  const ScopedVariable setting("MANA_SOFT_VERBS", "0");
  const Device plain;
  const Endpoint end(plain, Role::kRequester);
  EXPECT_EQ(qp_refusal(init_attributes(end.pd.get(), end.send_cq, end.recv_cq, kOptions)),
            EOPNOTSUPP);
  ibv_ah_attr route = route_to(end.qp.address().gid, {});
  EXPECT_EQ(refusal<ibv_destroy_ah>(ibv_create_ah(end.pd.get(), &route)), EOPNOTSUPP);
  EXPECT_EQ(plain.attributes().max_ah, 0);
}

TEST_F(UdOverUdp, V130_TheWireFormatIsAsDocumented) {
  Send request = wr::send_with_imm(1, {a.buffer.sge(0, 3)}, htobe32(0x01020304));
  request.wr.wr.ud = {ah.get(), stranger_qp, Path{}.qkey};
  a.qp.post(request);
  device.wait_until([&] { return stranger->has_mail(); }, "the datagram");
  EXPECT_EQ(stranger->receive(), wire_bytes(1 << 24 | stranger_qp, a.qp.number(), 3, 0x01020304));
}

TEST_F(UdOverUdp, V130_AMalformedDatagramIsDroppedWithoutAnAnswer) {
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  const std::vector<uint8_t> good = forged(10);
  for (ptrdiff_t size = 0; size < 20; ++size)
    stranger->send({good.begin(), good.begin() + size}, b.qp);
  // Of the source's word, only the low 12 bits are bound to its port.
  for (const size_t at : {0, 1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 14, 15, 16, 17, 18, 19}) {
    std::vector<uint8_t> bytes = good;
    bytes[at] ^= 0x10;
    stranger->send(bytes, b.qp);
  }
  const size_t mtu = 128U << device.port_attributes().active_mtu;
  for (const size_t length : {mtu + 1, size_t{4097}, size_t{65000}}) {
    stranger->send(forged(length), b.qp);
  }
  // Both addresses are the host's, and neither is a GID of this port.
  for (const char* host : {"127.0.0.2", "127.0.0.99"}) stranger->send(good, b.qp, host);
  Stranger(0).send(good, b.qp);

  stranger->send(forged(20), b.qp);
  const ibv_wc wc = b.recv_cq.wait();
  EXPECT_TRUE(wc.byte_len == kGrhBytes + 20 && wc.src_qp == stranger_qp) << wc;
  EXPECT_FALSE(stranger->has_mail());
}

TEST_F(UdOverUdp, V130_AFloodTakesNoMemoryAndOnlyThePostedReceives) {
  const std::vector<uint8_t> bytes = forged(1000);
  b.qp.post(repeat(wr::recv(0, {b.buffer.sge()}), 16));
  const size_t bytes_before = heap_bytes();
  for (int count = 0; count < 20'000; ++count) stranger->send(bytes, b.qp);
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0, 16)));
  EXPECT_LT(heap_bytes(), bytes_before + (256 << 10));
  EXPECT_FALSE(stranger->has_mail());
  // The socket buffers a few hundred of them, and each round reads at least as many as a turn.
  for (int round = 0; round < 10; ++round) settle_datagrams();
  expect_delivery(datagram(1, 10), 10);
}

}  // namespace
}  // namespace mana::test
