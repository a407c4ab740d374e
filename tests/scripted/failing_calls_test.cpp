// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One life of every kind of object, with the nth allocation or kernel command failing, for every n.
// A call that fails must say why, hold on to nothing, and succeed when it is repeated.
#include <fmt/format.h>
#include <infiniband/manadv.h>

#include <cerrno>
#include <functional>

#include "tests/scripted/resources.h"
#include "tests/scripted/script.h"

extern "C" [[gnu::weak]] void __lsan_ignore_object(const void* object);

namespace mana::test {
namespace {

const std::string kWithRings = " and further CQ rings";

class Life {
 public:
  Life(Rig& rig, const ResourceWatch& watch, int expected_error)
      : rig_(rig), watch_(watch), expected_error_(expected_error) {}

  template <class Create, class Destroy>
  auto* make(const std::string& what, Create create, Destroy destroy) {
    decltype(create()) object = nullptr;
    attempt(what, [&] {
      errno = 0;
      object = create();
      return object ? 0 : errno ? errno : -1;
    });
    endings_.push_back({what, [=] { return destroy(object); }});
    return object;
  }

  void attempt(const std::string& what, const std::function<int()>& call) {
    const std::string before = holdings();
    const int error = call();
    if (!error) return;
    EXPECT_EQ(error, expected_error_) << what;
    // A CQ's further rings are its own affair: end() shows that none is lost.
    EXPECT_TRUE(holdings() == before || what.ends_with(kWithRings))
        << what << ": " << holdings() << " after " << before;
    check(call(), ("repeating " + what).c_str());
  }

  // Destroys all that was made, in reverse.
  void end() {
    for (; !endings_.empty(); endings_.pop_back())
      attempt("destroying " + endings_.back().first, endings_.back().second);
    EXPECT_EQ(holdings(), "0 mappings");
  }

 private:
  std::string holdings() const {
    std::string text = std::to_string(watch_.live_mappings()) + " mappings";
    for (const sim::ContextStatus& context : rig_.kernel().status().contexts) {
      for (const uint64_t count :
           {uint64_t{context.pds}, uint64_t{context.mrs}, uint64_t{context.cqs},
            uint64_t{context.qps.size()}, context.pinned_bytes})
        text += fmt::format(" {}", count);
    }
    return text;
  }

  Rig& rig_;
  const ResourceWatch& watch_;
  int expected_error_;
  std::vector<std::pair<std::string, std::function<int()>>> endings_;
};

ibv_qp* make_qp(Life& life, ibv_pd* pd, ibv_cq* send_cq, ibv_cq* recv_cq, const QpOptions& options,
                const std::string& what = "a QP") {
  const auto create = [&] {
    ibv_qp_init_attr_ex attr = init_attributes(pd, send_cq, recv_cq, options);
    return ibv_create_qp_ex(pd->context, &attr);
  };
  return life.make(what, create, ibv_destroy_qp);
}

void walk_states(Life& life, ibv_qp* qp) {
  const Address self{{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}}, qp->qp_num};
  for (Transition next : {to_init({}, qp->qp_type), to_rtr(self, {}, qp->qp_type),
                          to_rts({}, qp->qp_type), to_state(IBV_QPS_ERR), to_state(IBV_QPS_RESET)})
    life.attempt("a modify", [&] { return ibv_modify_qp(qp, &next.attr, next.mask); });
}

void live_on_any_kernel(Life& life, ibv_context* context) {
  alignas(kPageBytes) static uint8_t memory[kPageBytes];
  ibv_pd* pd = life.make(
      "a PD", [&] { return ibv_alloc_pd(context); }, ibv_dealloc_pd);
  life.make(
      "an MR", [&] { return ibv_reg_mr(pd, memory, sizeof memory, kFullAccess); }, ibv_dereg_mr);
  ibv_comp_channel* channel = life.make(
      "a channel", [&] { return ibv_create_comp_channel(context); }, ibv_destroy_comp_channel);
  ibv_cq* cq = life.make(
      "a CQ" + kWithRings, [&] { return ibv_create_cq(context, 64, nullptr, channel, 0); },
      ibv_destroy_cq);
  walk_states(life, make_qp(life, pd, cq, cq, {.send_depth = 256}));
  life.attempt("a resize", [&] { return ibv_resize_cq(cq, 1000); });

  ibv_td_init_attr td_attr{};
  ibv_parent_domain_init_attr parent_attr{
      .pd = pd,
      .td = life.make(
          "a thread domain", [&] { return ibv_alloc_td(context, &td_attr); }, ibv_dealloc_td)};
  ibv_pd* parent = life.make(
      "a parent domain", [&] { return ibv_alloc_parent_domain(context, &parent_attr); },
      ibv_dealloc_pd);
  ibv_cq_init_attr_ex cq_attr{.cqe = 64};
  ibv_cq* extended_cq = life.make(
      "an extended CQ", [&] { return ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &cq_attr)); },
      ibv_destroy_cq);
  make_qp(life, parent, extended_cq, cq,
          {.recv_depth = 500, .inline_bytes = 64, .send_ops = kAllSendOps}, "a QP" + kWithRings);
}

void live_on_the_proposed_kernel(Life& life, ibv_context* context) {
  alignas(kPageBytes) static uint8_t memory[kPageBytes];
  // A kernel that fails the question about the proposal is taken not to have it.
  if (manadv_query_fmr(context, nullptr) == EOPNOTSUPP) return;
  ibv_pd* pd = life.make(
      "an FMR PD", [&] { return manadv_alloc_fmr_pd(context); }, ibv_dealloc_pd);
  life.make(
      "an MR", [&] { return ibv_reg_mr(pd, memory, sizeof memory, kFullAccess); }, ibv_dereg_mr);
  life.make(
      "an FMR", [&] { return manadv_alloc_fmr(pd, 32); }, manadv_free_fmr);
  life.make(
      "a window", [&] { return ibv_alloc_mw(pd, IBV_MW_TYPE_2); }, ibv_dealloc_mw);

  ibv_alloc_dm_attr dm_attr{.length = kPageBytes};
  ibv_dm* dm = life.make(
      "device memory", [&] { return ibv_alloc_dm(context, &dm_attr); }, ibv_free_dm);
  life.make(
      "an MR of device memory",
      [&] { return ibv_reg_dm_mr(pd, dm, 0, kPageBytes, IBV_ACCESS_ZERO_BASED); }, ibv_dereg_mr);

  ibv_cq* cq = life.make(
      "a CQ", [&] { return ibv_create_cq(context, 128, nullptr, nullptr, 0); }, ibv_destroy_cq);
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD})
    walk_states(life, make_qp(life, pd, cq, cq, {.send_sges = 2, .type = type}));
  ibv_ah_attr route =
      route_to({.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}}, {});
  life.make(
      "an AH", [&] { return ibv_create_ah(pd, &route); }, ibv_destroy_ah);
}

// Staging may be set up by any of these calls, so the QPs meet the first buffer in different
// states.
void live_with_an_srq(Life& life, ibv_context* context) {
  alignas(kPageBytes) static uint8_t memory[64 * kPageBytes];
  ibv_pd* pd = life.make(
      "a PD", [&] { return ibv_alloc_pd(context); }, ibv_dealloc_pd);
  const ibv_mr* mr = life.make(
      "an MR", [&] { return ibv_reg_mr(pd, memory, sizeof memory, kFullAccess); }, ibv_dereg_mr);
  ibv_cq* cq = life.make(
      "a CQ" + kWithRings, [&] { return ibv_create_cq(context, 64, nullptr, nullptr, 0); },
      ibv_destroy_cq);
  ibv_srq_init_attr init{.attr = {.max_wr = 8, .max_sge = 2}};
  ibv_srq* srq = life.make(
      "an SRQ", [&] { return ibv_create_srq(pd, &init); }, ibv_destroy_srq);
  const auto post = [&](uint32_t length) {
    std::vector chain{wr::recv(1, {{reinterpret_cast<uint64_t>(memory), length, mr->lkey}})};
    life.attempt("a post", [&] { return post_chain<Recv>(srq, chain, ibv_post_srq_recv).error; });
  };
  ibv_qp* early = make_qp(life, pd, cq, cq, {.srq = srq}, "a QP" + kWithRings);
  Transition first = to_init({});
  life.attempt("a modify", [&] { return ibv_modify_qp(early, &first.attr, first.mask); });
  post(100);
  walk_states(life, early);
  walk_states(life, make_qp(life, pd, cq, cq, {.srq = srq}, "a QP" + kWithRings));
  post(sizeof memory);
  walk_states(life, early);
}

struct Story {
  const char* name;
  sim::Profile profile;
  void (*live)(Life&, ibv_context*);
};

void PrintTo(const Story& story, std::ostream* out) {
  *out << story.name;
}

enum class Fault { kAllocation, kCommand };

// Returns whether the story got as far as the nth call.
bool live_with_fault(const Story& story, Fault fault, uint64_t nth) {
  SCOPED_TRACE("call " + std::to_string(nth));
  Rig rig({.profile = story.profile});
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> devices(
      ibv_get_device_list(nullptr), ibv_free_device_list);
  ibv_device** device = devices.get();
  while (std::string_view(ibv_get_device_name(*device)) != "mana_0") ++device;

  ResourceWatch watch;
  const int error = fault == Fault::kAllocation ? ENOMEM : ETIMEDOUT;
  fault == Fault::kAllocation ? watch.refuse(nth) : rig.kernel().fail_command(nth, error);
  Life life(rig, watch, error);
  ibv_context* context = life.make(
      "a context", [&] { return ibv_open_device(*device); }, ibv_close_device);
  // When its own allocation for a context fails, libibverbs keeps a reference to the device.
  if (watch.refused_libibverbs() && __lsan_ignore_object) __lsan_ignore_object(*device);
  story.live(life, context);
  life.end();
  return nth <= (fault == Fault::kAllocation ? watch.requests() : rig.kernel().command_count());
}

class FailingCalls : public testing::TestWithParam<Story> {
 protected:
  static void fail_each(Fault fault) {
    uint64_t nth = 1;
    while (live_with_fault(GetParam(), fault, nth)) ++nth;
    EXPECT_GT(nth, 15u);
  }
};

INSTANTIATE_TEST_SUITE_P(, FailingCalls,
                         testing::Values(Story{"oldest", sim::Profile::kOldest, live_on_any_kernel},
                                         Story{"legacy", sim::Profile::kLegacy, live_on_any_kernel},
                                         Story{"srq", sim::Profile::kLegacy, live_with_an_srq},
                                         Story{"proposed", sim::Profile::kProposed,
                                               live_on_the_proposed_kernel}),
                         testing::PrintToStringParamName());

TEST_P(FailingCalls, V2_AnyAllocationOrMappingMayFail) {
  fail_each(Fault::kAllocation);
}

TEST_P(FailingCalls, V2_V3_AnyKernelCommandMayFail) {
  fail_each(Fault::kCommand);
}

}  // namespace
}  // namespace mana::test
