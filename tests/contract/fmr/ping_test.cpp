// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The exchange of the kernel's krping. The client offers a source and a sink; the server READs the
// source into an FMR of its own and WRITEs that to the sink. The two sides take turns as client.
#include <algorithm>
#include <cstring>

#include "tests/contract/fmr/fixture.h"

namespace mana::test {
namespace {

constexpr size_t kPoolPages = 1024;

struct Offer {
  Remote source;
  Remote sink;
  uint32_t length;
};

// What a side owns besides its endpoint.
struct Pinger {
  explicit Pinger(const Endpoint& endpoint)
      : end(endpoint), pool(end.pd.get(), kPoolPages * kPageBytes), source(end.pd), sink(end.pd) {}

  const Endpoint& end;
  Buffer pool;
  Fmr source;
  Fmr sink;
};

// Hands out the pages of a pool in a random order, each at most once.
class PageDealer {
 public:
  PageDealer(const Buffer& pool, Random& random)
      : pool_(pool), page_(random.below(kPoolPages)), stride_(random.below(kPoolPages) | 1) {}

  Ranges deal(size_t first_offset, size_t length) {
    Ranges ranges;
    for (size_t offset = first_offset; length; offset = 0) {
      page_ = (page_ + stride_) % kPoolPages;
      ranges.push_back(
          range_of(pool_, page_ * kPageBytes + offset, std::min(length, kPageBytes - offset)));
      length -= ranges.back().length;
    }
    return ranges;
  }

 private:
  const Buffer& pool_;
  size_t page_;
  size_t stride_;
};

std::span<uint8_t> bytes_of(const manadv_fmr_range& range) {
  return {static_cast<uint8_t*>(range.addr), range.length};
}

// Whether the ranges hold the message. It blanks them, so at the end a stray byte is all there is.
bool take_message(const Ranges& ranges, std::span<const uint8_t> message) {
  bool same = true;
  for (const manadv_fmr_range& range : ranges) {
    same = same && std::memcmp(range.addr, message.data(), range.length) == 0;
    std::ranges::fill(bytes_of(range), kBlank);
    message = message.subspan(range.length);
  }
  return same;
}

class FmrPing : public FmrPair {
 protected:
  void run(uint64_t rounds) {
    const Pinger first(a);
    const Pinger second(b);
    for (uint64_t round = 0; round < rounds; ++round) {
      ASSERT_NO_FATAL_FAILURE(round % 2 ? ping(first, second, round) : ping(second, first, round))
          << "round " << round;
    }
    EXPECT_TRUE(first.pool.is_blank() && second.pool.is_blank());
  }

 private:
  uint32_t choose_pages(uint64_t round) {
    if (round % 250 < 2) return kMostPages;
    return random_.between(1, random_.one_in(50) ? kMostPages : 6);
  }

  void ping(const Pinger& client, const Pinger& server, uint64_t round) {
    const size_t room = choose_pages(round) * kPageBytes;
    const size_t length = room - (random_.one_in(4) ? 0 : random_.below(kPageBytes));
    const auto any_offset = [&] { return random_.between(0, room - length); };
    PageDealer client_pages(client.pool, random_);
    const Ranges source = client_pages.deal(any_offset(), length);
    const Ranges sink = client_pages.deal(any_offset(), length);
    const Ranges staging = PageDealer(server.pool, random_).deal(any_offset(), length);

    std::vector<uint8_t> message(length);
    fill(message, round);
    const uint8_t* next = message.data();
    for (const manadv_fmr_range& range : source) {
      std::memcpy(range.addr, next, range.length);
      next += range.length;
    }

    offer(client, server, source, sink);
    const bool remotely = random_.one_in(2);
    serve(server, staging, remotely);
    finish(client, remotely);
    ASSERT_TRUE(take_message(sink, message) && take_message(staging, message) &&
                take_message(source, message));
  }

  void offer(const Pinger& client, const Pinger& server, const Ranges& source, const Ranges& sink) {
    std::vector chain{client.source.registration(0, source, IBV_ACCESS_REMOTE_READ),
                      client.sink.registration(1, sink),
                      wr::send(2, {client.end.buffer.sge(0, sizeof(Offer))})};
    const Offer offer{client.source.remote(), client.sink.remote(), client.source.get()->length};
    std::memcpy(client.end.buffer.data(), &offer, sizeof offer);
    server.end.qp.post(wr::recv(0, {server.end.buffer.sge(0, sizeof(Offer))}));
    client.end.qp.post(wr::recv(0));
    run_chain(client.end, chain);
  }

  void serve(const Pinger& server, const Ranges& staging, bool invalidate) {
    ASSERT_TRUE(yields(server.end.recv_cq, succeeded(0)));
    Offer offer{};
    std::memcpy(&offer, server.end.buffer.data(), sizeof offer);
    const Send registration = server.sink.registration(0, staging, IBV_ACCESS_LOCAL_WRITE);
    ASSERT_EQ(offer.length, server.sink.get()->length);
    run_chain(server.end, {registration, wr::read(1, {server.sink.sge()}, offer.source),
                           wr::write(2, {server.sink.sge()}, offer.sink).fenced(),
                           invalidate ? wr::send_with_inv(3, {}, offer.sink.rkey) : wr::send(3),
                           server.sink.invalidation(4).fenced()});
  }

  void finish(const Pinger& client, bool invalidated) {
    const ibv_wc reply = client.end.recv_cq.wait();
    ASSERT_EQ(reply.status, IBV_WC_SUCCESS);
    ASSERT_EQ(reply.wc_flags & IBV_WC_WITH_INV ? reply.invalidated_rkey : 0,
              invalidated ? client.sink.get()->rkey : 0);
    std::vector chain{client.source.invalidation(0)};
    if (!invalidated) chain.push_back(client.sink.invalidation(1));
    run_chain(client.end, chain);
  }

  // Signals the last request, and some of the others.
  void run_chain(const Endpoint& side, std::vector<Send> chain) {
    Outcomes expected;
    for (Send& request : chain) {
      const bool signaled = &request == &chain.back() || random_.one_in(2);
      request = request.signaled(signaled);
      if (signaled) expected.push_back({request.wr.wr_id, IBV_WC_SUCCESS});
    }
    side.qp.post(chain);
    ASSERT_TRUE(yields(side.send_cq, expected));
  }

  Random random_;
};

// Each FMR is registered in at least every other round, so every tag wraps.
TEST_F(FmrPing, SixHundredRounds) {
  run(600);
}

// As many as an emulated guest does in good time.
TEST_F(FmrPing, Full_TenThousandRounds) {
  run(10'000);
}

TEST_F(FmrPing, Full_HundredThousandRounds) {
  run(100'000);
}

}  // namespace
}  // namespace mana::test
