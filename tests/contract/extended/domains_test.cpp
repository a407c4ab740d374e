// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <cstring>
#include <map>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

// An allocator for a parent domain, which hands out dirty memory.
struct Lender {
  enum class Answer { kMemory, kDefault, kNothing, kMisaligned };
  struct Loan {
    void* block;
    uint64_t resource_type;
  };

  static void* alloc(ibv_pd* /*domain*/, void* self, size_t size_bytes, size_t alignment,
                     uint64_t resource_type) {
    Lender& lender = *static_cast<Lender*>(self);
    if (lender.answer == Answer::kDefault) return IBV_ALLOCATOR_USE_DEFAULT;
    if (lender.answer == Answer::kNothing) return nullptr;
    auto* block = static_cast<char*>(std::aligned_alloc(alignment, size_bytes + alignment));
    std::memset(block, 0x21, size_bytes + alignment);
    char* start = lender.answer == Answer::kMisaligned ? block + 64 : block;
    lender.loans[start] = {block, resource_type};
    return start;
  }

  static void free(ibv_pd* /*domain*/, void* self, void* start, uint64_t resource_type) {
    const auto loan = static_cast<Lender*>(self)->loans.extract(start);
    ASSERT_TRUE(loan);
    EXPECT_EQ(resource_type, loan.mapped().resource_type);
    std::free(loan.mapped().block);
  }

  Pd make_domain(ibv_pd* pd) {
    ibv_parent_domain_init_attr attr{.pd = pd,
                                     .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                                  IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                     .alloc = alloc,
                                     .free = free,
                                     .pd_context = this};
    return Pd(checked(ibv_alloc_parent_domain(pd->context, &attr), "ibv_alloc_parent_domain"));
  }

  Answer answer = Answer::kMemory;
  std::map<void*, Loan> loans;
};

class Domains : public Pair {
 protected:
  Cq cq_in(ibv_pd* domain) const {
    ibv_cq_init_attr_ex attr{.cqe = 32,
                             .wc_flags = IBV_WC_STANDARD_FLAGS,
                             .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                             .parent_domain = domain};
    return {device, ibv_cq_ex_to_cq(ibv_create_cq_ex(device.context(), &attr))};
  }

  // Both ways of posting and polling, a full queue, an error and a flush.
  void expect_the_usual_behaviour(ibv_pd* domain, const Cq& cq) {
    const Buffer buffer(domain, 3000);
    const Qp qp(device, domain, cq, cq, {.send_depth = 2, .send_ops = kRcSendOps});
    b.renew({});
    connect(qp, b.qp);
    buffer.fill(1);
    qp.post(wr::write(0, {buffer.sge()}, b.buffer.remote()));
    post_batch(qp, {wr::read(1, {a.buffer.sge(0, 3000)}, b.buffer.remote())});
    EXPECT_EQ(qp.try_post(wr::write(2)), ENOMEM);
    EXPECT_TRUE(yields(cq, succeeded(0, 2)));
    EXPECT_TRUE(holds(a.buffer.bytes(0, 3000), 1));

    qp.post({wr::read(2, {buffer.sge()}, {}), wr::write(3)});
    EXPECT_TRUE(yields(cq, failed(2, IBV_WC_REM_ACCESS_ERR) + flushed(3)));
    qp.post(wr::recv(4));
    EXPECT_TRUE(match(poll_batch(cq), flushed(4)));
  }
};

TEST_F(Domains, V72_AParentDomainHoldsItsPdAndThreadDomain) {
  Pd pd = make_pd(device);
  ThreadDomain td = make_thread_domain(device);
  Pd parent = make_parent_domain(pd.get(), td.get());
  EXPECT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  EXPECT_EQ(ibv_dealloc_td(td.get()), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(parent.release()), 0);
  EXPECT_EQ(ibv_dealloc_td(td.release()), 0);
  EXPECT_EQ(ibv_dealloc_pd(pd.release()), 0);
}

TEST_F(Domains, V72_AQpCqOrRegionHoldsItsParentDomain) {
  Pd parent = make_parent_domain(a.pd.get(), nullptr);
  const auto free_while = [&](const auto& /*user*/) { return ibv_dealloc_pd(parent.get()); };
  const Cq cq(device, 32);
  ASSERT_EQ(free_while(Qp(device, parent.get(), cq, cq)), EBUSY);
  ASSERT_EQ(free_while(cq_in(parent.get())), EBUSY);
  ASSERT_EQ(free_while(Buffer(parent.get(), 64)), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(parent.release()), 0);
}

TEST_F(Domains, BadAttributesAreRefused) {
  const auto refusal_of = [&](ibv_parent_domain_init_attr attr) {
    return refusal<ibv_dealloc_pd>(ibv_alloc_parent_domain(device.context(), &attr));
  };
  EXPECT_EQ(refusal_of({}), EINVAL);
  EXPECT_EQ(refusal_of({.pd = a.pd.get(), .comp_mask = 1U << 30}), EOPNOTSUPP);
  EXPECT_EQ(refusal_of({.pd = a.pd.get(),
                        .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
                        .alloc = Lender::alloc}),
            EINVAL);
  ibv_td_init_attr attr{.comp_mask = 1U << 30};
  EXPECT_EQ(refusal<ibv_dealloc_td>(ibv_alloc_td(device.context(), &attr)), EOPNOTSUPP);
}

TEST_F(Domains, RingsComeFromTheDomainsAllocatorAndGoBack) {
  constexpr uint64_t kDriver = uint64_t{20} << 32;
  Lender lender;
  const Pd parent = lender.make_domain(a.pd.get());
  {
    const Cq cq = cq_in(parent.get());
    ASSERT_EQ(lender.loans.size(), 1);
    EXPECT_EQ(lender.loans.begin()->second.resource_type, kDriver | 2);
    expect_the_usual_behaviour(parent.get(), cq);
  }
  const Cq cq(device, 32);
  {
    const Qp qp(device, parent.get(), cq, cq);
    ASSERT_EQ(lender.loans.size(), 1);
    EXPECT_EQ(lender.loans.begin()->second.resource_type, kDriver | 1);
  }
  EXPECT_TRUE(lender.loans.empty());
}

TEST_F(Domains, AnAllocatorMayDeclineOrFail) {
  Lender lender{.answer = Lender::Answer::kDefault};
  const Pd parent = lender.make_domain(a.pd.get());
  expect_the_usual_behaviour(parent.get(), cq_in(parent.get()));

  const Cq cq(device, 32);
  const auto refusal_of_a_qp = [&](Lender::Answer answer) {
    lender.answer = answer;
    ibv_qp_init_attr attr{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    return refusal<ibv_destroy_qp>(ibv_create_qp(parent.get(), &attr));
  };
  EXPECT_EQ(refusal_of_a_qp(Lender::Answer::kNothing), ENOMEM);
  EXPECT_EQ(refusal_of_a_qp(Lender::Answer::kMisaligned), EINVAL);
  EXPECT_TRUE(lender.loans.empty());
}

TEST_F(Domains, V89_AThreadDomainChangesNothing) {
  const ThreadDomain td = make_thread_domain(device);
  const Pd parent = make_parent_domain(a.pd.get(), td.get());
  expect_the_usual_behaviour(parent.get(), cq_in(parent.get()));
  expect_the_usual_behaviour(parent.get(), make_extended_cq(device, 32));
}

TEST_F(Domains, V89_ASingleThreadedCqChangesNothing) {
  expect_the_usual_behaviour(
      a.pd.get(), make_extended_cq(device, 32, nullptr, IBV_CREATE_CQ_ATTR_SINGLE_THREADED));
}

}  // namespace
}  // namespace mana::test
