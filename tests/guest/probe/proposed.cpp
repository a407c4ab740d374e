// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The proposed interface, and the RC extensions that it needs. Every command is sent even if the
// one before it has failed, so that each shows its own refusal.
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include <set>

#include "gdma/geometry.h"
#include "tests/guest/probe/device_file.h"
#include "uapi/mana_abi.h"
#include "uapi/mana_proposed.h"

namespace mana::test {
namespace {

namespace proposed = uapi::proposed;

ib_uverbs_attr handle_attribute(uint32_t handle) {
  return {.data = handle};
}

template <class T>
ib_uverbs_attr input(T value) {
  return {.len = sizeof value, .data = value};
}

ib_uverbs_attr output(void* room, size_t size_bytes) {
  return {.len = static_cast<uint16_t>(size_bytes), .data = reinterpret_cast<uint64_t>(room)};
}

// Numbers the attributes in their order. Returns what the kernel leaves in the first one, which is
// where a new handle goes.
uint32_t call(const DeviceFile& file, std::string_view what, proposed::FmrMethod method,
              std::vector<ib_uverbs_attr> attributes) {
  for (uint16_t id = 0x1000; ib_uverbs_attr & attribute : attributes) {
    attribute.attr_id = id++;
    attribute.flags = UVERBS_ATTR_F_MANDATORY;
  }
  const size_t list_bytes = attributes.size() * sizeof(ib_uverbs_attr);
  const ib_uverbs_ioctl_hdr header{.length = static_cast<uint16_t>(sizeof header + list_bytes),
                                   .object_id = proposed::kFmrObject,
                                   .method_id = method,
                                   .num_attrs = static_cast<uint16_t>(attributes.size()),
                                   .driver_id = uapi::kDriverId};
  Bytes message = bytes_of(header, header.length);
  std::memcpy(&message[sizeof header], attributes.data(), list_bytes);
  const int result = ioctl(file.fd(), RDMA_VERBS_IOCTL, message.data());
  show_call(what, result);
  std::memcpy(attributes.data(), &message[sizeof header], list_bytes);
  return result == 0 ? attributes[0].data : kNoHandle;
}

uint32_t make_pd(DeviceFile& file, std::string_view what, uint32_t flags) {
  return file.create(what, IB_USER_VERBS_CMD_ALLOC_PD, ib_uverbs_alloc_pd{}, 12,
                     bytes_of(uapi::PdCommand{flags}));
}

void probe_query(const DeviceFile& file, const std::string& where) {
  proposed::QueryResponse answer{};
  call(file, "FMR query " + where, proposed::kQuery, {output(&answer, sizeof answer)});
  show("FMR query's answer " + where,
       fmt::format("{:#x} {} flags {:#x} {} {:#x}", answer.magic, answer.version, answer.flags,
                   answer.max_pages, answer.page_size_cap));
}

void probe_fmrs(DeviceFile& file, uint32_t pd, uint32_t plain_pd) {
  uint32_t keys[2]{};
  const auto alloc = [&](const std::string& what, uint32_t in, uint32_t pages, void* rkey) {
    return call(file, "FMR " + what, proposed::kAlloc,
                {handle_attribute(0), handle_attribute(in), input(pages), output(&keys[0], 4),
                 output(rkey, 4)});
  };
  const auto destroy = [&](std::string_view what, uint32_t handle) {
    call(file, what, proposed::kDestroy, {handle_attribute(handle)});
  };
  alloc("in a plain PD", plain_pd, 1, &keys[1]);
  alloc("in no PD", kNoHandle, 1, &keys[1]);
  alloc("of no pages", pd, 0, &keys[1]);
  alloc("of 505 pages", pd, 505, &keys[1]);
  alloc("without room for its key", pd, 1, nullptr);
  const uint32_t fmr = alloc("of 504 pages", pd, 504, &keys[1]);
  show("FMR's keys are equal", keys[0] == keys[1]);
  file.send("free a PD with an FMR", IB_USER_VERBS_CMD_DEALLOC_PD, ib_uverbs_dealloc_pd{pd});
  file.send("free an FMR as an MR", IB_USER_VERBS_CMD_DEREG_MR, ib_uverbs_dereg_mr{fmr});
  destroy("free a PD as an FMR", pd);
  destroy("free FMR", fmr);
  destroy("free FMR again", fmr);
  file.send("free FMR PD", IB_USER_VERBS_CMD_DEALLOC_PD, ib_uverbs_dealloc_pd{pd});
}

void probe_pages(DeviceFile& file, uint32_t pd, uint32_t plain_pd) {
  // Two pages' worth, which lie in three.
  const uint64_t start = map() + 100;
  const auto reg = [&](std::string_view what, uint32_t in) {
    return file.create(what, IB_USER_VERBS_CMD_REG_MR,
                       ib_uverbs_reg_mr{0, start, 2 * kPageBytes, start, in, 1}, 12);
  };
  const auto pages = [&](const std::string& what, uint32_t mr, uint64_t first, size_t size_bytes) {
    std::vector<uint64_t> addresses((size_bytes + 7) / 8);
    call(file, "pages " + what, proposed::kMrPages,
         {handle_attribute(mr), input(first), output(addresses.data(), size_bytes)});
    return addresses;
  };
  pages("of a plain PD's MR", reg("MR in a plain PD", plain_pd), 0, 8);
  pages("of no MR", kNoHandle, 0, 8);
  const uint32_t mr = reg("MR in an FMR PD", pd);
  const std::vector all = pages("of an MR", mr, 0, 24);
  show("distinct pages", std::set(all.begin(), all.end()).size());
  show("pages are aligned", (all[0] | all[1] | all[2]) % kPageBytes == 0);
  show("the last page is the same alone", pages("at the end", mr, 2, 8)[0] == all[2]);
  pages("past the end", mr, 1, 24);
  pages("far past the end", mr, UINT64_MAX, 16);
  pages("into no room", mr, 0, 0);
  pages("into 12 bytes", mr, 0, 12);
  pages("into too much room", mr, 0, (proposed::kMaxPagesPerCall + size_t{1}) * 8);
}

void probe_queues(DeviceFile& file, uint32_t pd) {
  const uint32_t cq =
      file.create("CQ for these QPs", IB_USER_VERBS_CMD_CREATE_CQ,
                  ib_uverbs_create_cq{0, 0, 256, 0, -1}, 24, bytes_of(uapi::CqCommand{map(), 1}));
  uint8_t type = IBV_QPT_UD;
  uint32_t send_sges = 1;
  const auto create = [&](const std::string& what, const Bytes& payload) {
    const ib_uverbs_create_qp request{0, 0, pd, cq, cq, 0, 16, 16, send_sges, 1, 0, 0, type};
    const uint32_t qp = file.create(what, IB_USER_VERBS_CMD_CREATE_QP, request, 64, payload);
    file.show_shape(what);
    file.send("destroy " + what, IB_USER_VERBS_CMD_DESTROY_QP, ib_uverbs_destroy_qp{0, qp}, 4);
  };
  const proposed::UdQpCommand ud{{map(), map()}, {kRingBytes, kRingBytes}};
  create("UD QP", bytes_of(ud));
  create("UD QP with a short payload", bytes_of(ud, 24));
  create("UD QP with unknown flags", bytes_of(proposed::UdQpCommand{.comp_mask = 1}));
  create("UD QP with an unmapped ring",
         bytes_of(proposed::UdQpCommand{{map(), kPageBytes}, {kRingBytes, kRingBytes}}));

  type = IBV_QPT_RC;
  uapi::RcQpCommand rc{
      {map(size_t{2} * kRingBytes), map(), map(), map()},
      {kRingBytes + sizeof(gdma::RollbackArea), kRingBytes, kRingBytes, kRingBytes},
      map(),
      kRingBytes};
  for (rc.comp_mask = 0; rc.comp_mask <= 4; ++rc.comp_mask)
    create(fmt::format("RC QP with flags {}", rc.comp_mask), bytes_of(rc));
  rc.comp_mask = rc.kFixedWqe | rc.kCreateMmq;
  for (const uint32_t sges : {0u, 29u, 30u, UINT32_MAX}) {
    send_sges = sges;
    create(fmt::format("RC QP with fixed WQEs of {} SGEs", sges), bytes_of(rc));
  }
  send_sges = 1;
  rc.mmq_buf = kPageBytes;
  create("RC QP with an unmapped MMQ", bytes_of(rc));
}

void probe_handles(DeviceFile& file, uint32_t pd, const ibv_gid& gid, uint8_t gid_index) {
  ib_uverbs_ah_attr usual{
      .grh = {.sgid_index = gid_index, .hop_limit = 64}, .is_global = 1, .port_num = 1};
  std::ranges::copy(gid.raw, usual.grh.dgid);
  const auto create = [&](const std::string& what, auto change, const Bytes& payload = {}) {
    ib_uverbs_create_ah request{.pd_handle = pd, .attr = usual};
    change(request.attr);
    return file.create(what, IB_USER_VERBS_CMD_CREATE_AH, request, 20, payload);
  };
  create("AH without a global route", [](auto& vector) { vector.is_global = 0; });
  create("AH from an empty GID", [](auto& vector) { vector.grh.sgid_index = 15; });
  create("AH on port 9", [](auto& vector) { vector.port_num = 9; });
  const auto as_it_is = [](auto& /*vector*/) {};
  create("AH with a payload", as_it_is, bytes_of(uint64_t{1}));
  const ib_uverbs_destroy_ah ah{create("AH", as_it_is)};
  file.show_shape("AH");
  file.send("destroy AH", IB_USER_VERBS_CMD_DESTROY_AH, ah);
  file.send("destroy AH again", IB_USER_VERBS_CMD_DESTROY_AH, ah);
  create("AH that closing destroys", as_it_is);
}

}  // namespace

void probe_proposed(const Home& home) {
  const Device device;
  DeviceFile file(device);
  probe_query(file, "without a context");
  file.send("context for FMRs", IB_USER_VERBS_CMD_GET_CONTEXT, ib_uverbs_get_context{}, 16);
  probe_query(file, "on the RDMA device");
  const uint32_t plain_pd = make_pd(file, "plain PD", 0);
  make_pd(file, "mediated PD", 1u << 30);
  probe_fmrs(file, make_pd(file, "FMR PD", proposed::kFmrPd), plain_pd);
  probe_pages(file, make_pd(file, "short FMR PD", proposed::kFmrPd | 1), plain_pd);
  probe_queues(file, plain_pd);
  probe_handles(file, plain_pd, device.gid(1, home.gid_index), home.gid_index);

  DeviceFile ethernet(Device::ethernet());
  ethernet.send("Ethernet context", IB_USER_VERBS_CMD_GET_CONTEXT, ib_uverbs_get_context{}, 16);
  probe_query(ethernet, "on the Ethernet device");
  make_pd(ethernet, "FMR PD on the Ethernet device", proposed::kFmrPd);
}

}  // namespace mana::test
