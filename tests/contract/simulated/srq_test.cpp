// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What follows from an SRQ's running in software: memory that the CPU cannot reach, the size of the
// staging, and the settings.
#include "tests/contract/fmr/fixture.h"
#include "tests/contract/simulated/memory_file.h"
#include "tests/support/fixture/shared.h"

namespace mana::test {
namespace {

class SoftSrq : public SharedPair {
 protected:
  // The CPU cannot write what this SGE names, and its address is not even mapped.
  void expect_refused(const ibv_sge& sge) {
    const Link link = make_link();
    srq.post({wr::recv(0, {sge}), buffer(1)});
    link.sender.post(messages(0, 1));
    EXPECT_TRUE(yields(arrivals, {{0, IBV_WC_LOC_PROT_ERR}}));
    EXPECT_TRUE(holds_only(1, 1));
  }

  // Whether a message of this length gets whole into the buffer that was posted as large(length).
  bool carries(const Link& link, size_t length) const {
    fill(a.buffer.bytes(0, length), length);
    link.sender.post(wr::send(0, {a.buffer.sge(0, length)}).unsignaled());
    return yields(arrivals, succeeded(length)) && holds(b.buffer.bytes(0, length), length);
  }
  Recv large(size_t length) const { return wr::recv(length, {b.buffer.sge(0, length)}); }
};

TEST_F(SoftSrq, V103_ABufferInADmaBufFails) {
  SKIP_BEFORE(kLegacy, "has no dma-buf regions");
  const MemoryFile file(kPageBytes);
  const Mr mr(checked(ibv_reg_dmabuf_mr(b.pd.get(), 0, kPageBytes, 0, file.fd(), kFullAccess),
                      "ibv_reg_dmabuf_mr"));
  expect_refused({0, kSlotBytes, mr->lkey});
}

TEST_F(SoftSrq, V103_ABufferInDeviceMemoryFails) {
  SKIP_BEFORE(kExtended, "has no device memory");
  ibv_alloc_dm_attr attr{.length = kPageBytes};
  const Owned<ibv_dm, ibv_free_dm> dm(checked(ibv_alloc_dm(device.context(), &attr), "a DM"));
  const Mr mr(checked(
      ibv_reg_dm_mr(b.pd.get(), dm.get(), 0, kPageBytes, kFullAccess | IBV_ACCESS_ZERO_BASED),
      "ibv_reg_dm_mr"));
  expect_refused({0, kSlotBytes, mr->lkey});
}

TEST_F(SoftSrq, V108_ALargerBufferIsRefusedWhileAQpHasStagingAndAcceptedAfterwards) {
  srq.post(large(100));
  srq.post(large(4096));
  {
    const Link link = make_link();
    const Posted posted = srq.try_post({large(4095), large(4097), large(5)});
    EXPECT_EQ(posted.error, EINVAL);
    EXPECT_EQ(posted.accepted, 1U);
    for (const size_t length : {100, 4096, 4095}) ASSERT_TRUE(carries(link, length)) << length;
    for (const Qp* qp : {&link.sender, &link.receiver}) qp->move_to(IBV_QPS_RESET);
    srq.post(large(9000));
    connect(link.sender, link.receiver);
    EXPECT_TRUE(carries(link, 9000));
  }
  srq.post(large(65536));
  EXPECT_TRUE(carries(make_link(), 65536));
}

TEST_F(SoftSrq, V108_ConnectedQpsTakeTheLargestBufferOfTheFirstList) {
  const Link link = make_link();
  srq.post({large(1), large(30'000), large(64)});
  for (const size_t length : {1, 30'000, 64}) EXPECT_TRUE(carries(link, length)) << length;
}

TEST_F(SoftSrq, V108_ASettingMakesRoomForLaterBuffersEvenBeyondTheBudget) {
  const ScopedVariable size("MANA_SRQ_BUFFER_BYTES", "65536");
  const ScopedVariable budget("MANA_SRQ_STAGING_BYTES", "1");
  const Srq roomy(b.pd.get(), 4);
  const Link link = make_link(roomy, arrivals);
  for (const size_t length : {1, 65536, 7}) {
    roomy.post(large(length));
    EXPECT_TRUE(carries(link, length)) << length;
  }
}

TEST_F(SoftSrq, V108_ASettingThatIsNoSizeIsRefused) {
  for (const char* name : {"MANA_SRQ_BUFFER_BYTES", "MANA_SRQ_STAGING_BYTES"}) {
    for (const char* value : {"0", "-1", "8k", " 8", "99999999999999999999"}) {
      const ScopedVariable setting(name, value);
      ibv_srq_init_attr init{.attr = {1, 1}};
      EXPECT_EQ(refusal<ibv_destroy_srq>(ibv_create_srq(b.pd.get(), &init)), EINVAL) << value;
    }
  }
}

TEST_F(SoftSrq, V110_WithoutSoftVerbsThereIsNone) {
  const ScopedVariable off("MANA_SOFT_VERBS", "0");
  const Device plain;
  const ibv_device_attr limits = plain.attributes();
  EXPECT_EQ(limits.max_srq | limits.max_srq_wr | limits.max_srq_sge, 0);
  const Pd pd = make_pd(plain);
  ibv_srq_init_attr init{.attr = {1, 1}};
  ibv_srq_init_attr_ex extended{.attr = {1, 1}, .comp_mask = IBV_SRQ_INIT_ATTR_PD, .pd = pd.get()};
  EXPECT_EQ(refusal<ibv_destroy_srq>(ibv_create_srq(pd.get(), &init)), EOPNOTSUPP);
  EXPECT_EQ(refusal<ibv_destroy_srq>(ibv_create_srq_ex(plain.context(), &extended)), EOPNOTSUPP);
}

using FmrWithSrq = FmrPair;

TEST_F(FmrWithSrq, V100_SendWithInvalidateKillsTheKeyAndReportsIt) {
  const Srq srq(a.pd.get(), 4);
  const Cq cq = make_extended_cq(device, 32);
  const Qp host = a.make_qp(cq, cq, {.srq = srq});
  const Qp target = b.make_qp(b.send_cq, b.recv_cq);
  connect(host, target);
  const Fmr fmr(a.pd);
  b.buffer.fill(1);
  for (const bool extended : {false, true}) {
    a.buffer.clear();
    register_page(fmr);
    srq.post(wr::recv(1, {a.buffer.sge(0, 3000)}));
    target.post(wr::send_with_inv(2, {b.buffer.sge(0, 3000)}, fmr.get()->rkey));
    ASSERT_TRUE(yields(b.send_cq, succeeded(2)));
    const ibv_wc wc = (extended ? poll_batch(cq) : cq.poll()).at(0);
    EXPECT_TRUE(wc.opcode == IBV_WC_RECV && wc.byte_len == 3000) << wc;
    EXPECT_TRUE(wc.wc_flags == IBV_WC_WITH_INV && wc.invalidated_rkey == fmr.get()->rkey) << wc;
    EXPECT_TRUE(holds(a.buffer.bytes(0, 3000), 1));
  }
  target.post(wr::write(3, {b.buffer.sge(0, 8)}, fmr.remote()));
  EXPECT_TRUE(yields(b.send_cq, failed(3, IBV_WC_REM_ACCESS_ERR)));
}

TEST_F(FmrWithSrq, V103_ABufferInAnFmrFails) {
  const Srq srq(a.pd.get(), 1);
  const Qp host = a.make_qp(a.send_cq, a.recv_cq, {.srq = srq});
  host.connect_to(host.address());
  const Fmr fmr(a.pd);
  register_page(fmr);
  srq.post(wr::recv(1, {fmr.sge()}));
  host.post(wr::send(2, {a.buffer.sge(8000, 8)}).unsignaled());
  EXPECT_TRUE(yields(a.recv_cq, failed(1, IBV_WC_LOC_PROT_ERR)));
}

}  // namespace
}  // namespace mana::test
