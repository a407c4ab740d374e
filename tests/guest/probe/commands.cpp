// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Commands written straight to the device file, since the provider would refuse most of them
// itself.
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "gdma/geometry.h"
#include "tests/guest/probe/device_file.h"
#include "uapi/mana_abi.h"

namespace mana::test {
namespace {

void probe_context(DeviceFile& file) {
  file.send("PD without a context", IB_USER_VERBS_CMD_ALLOC_PD, ib_uverbs_alloc_pd{}, 4);
  file.send("context", IB_USER_VERBS_CMD_GET_CONTEXT, ib_uverbs_get_context{}, 24);
  file.show_shape("context");
  show("context's flags", file.words[2]);
  file.send("second context", IB_USER_VERBS_CMD_GET_CONTEXT, ib_uverbs_get_context{}, 8);

  show_call("write of 4 bytes", write(file.fd(), "four", 4));
  const ib_uverbs_cmd_hdr wrong_size[2]{{IB_USER_VERBS_CMD_ALLOC_PD, 9, 1}};
  show_call("write of the wrong size", write(file.fd(), &wrong_size, sizeof wrong_size));
  file.send("short response", IB_USER_VERBS_CMD_QUERY_DEVICE, ib_uverbs_query_device{}, 8);
  file.send("short command", IB_USER_VERBS_CMD_REG_MR, uint64_t{}, 12);
  for (const uint32_t code : std::initializer_list<uint32_t>{
           IB_USER_VERBS_CMD_QUERY_QP, IB_USER_VERBS_CMD_RESIZE_CQ, IB_USER_VERBS_CMD_REREG_MR,
           IB_USER_VERBS_CMD_CREATE_SRQ, IB_USER_VERBS_CMD_POST_SEND, IB_USER_VERBS_CMD_POST_RECV,
           IB_USER_VERBS_CMD_POLL_CQ, IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, IB_USER_VERBS_CMD_CREATE_AH,
           IB_USER_VERBS_CMD_ATTACH_MCAST, IB_USER_VERBS_CMD_OPEN_XRCD, 200, 0x1'0000}) {
    file.send(fmt::format("command {}", code), code, std::array<uint64_t, 8>{}, 256);
  }

  const auto method = [&](std::string_view what, uint16_t object, uint16_t id, uint32_t driver) {
    ib_uverbs_ioctl_hdr header{
        .length = sizeof header, .object_id = object, .method_id = id, .driver_id = driver};
    show_call(what, ioctl(file.fd(), RDMA_VERBS_IOCTL, &header));
  };
  method("unknown object", 0x1007, 0x1000, uapi::kDriverId);
  method("unknown method", UVERBS_OBJECT_PD, 77, uapi::kDriverId);
  method("another driver's method", UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, 1);
  method("method without attributes", UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, uapi::kDriverId);
  show_call("unknown ioctl", ioctl(file.fd(), _IO(RDMA_IOCTL_MAGIC, 77), nullptr));

  const auto doorbell = [&](std::string_view what, off_t offset) {
    const void* page = mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, file.fd(), offset);
    show_call(what, page == MAP_FAILED ? -1 : 0);
  };
  doorbell("doorbell page", 0);
  doorbell("second doorbell page", kPageBytes);
}

uint32_t probe_pds(DeviceFile& file) {
  const auto alloc = [&](std::string_view what, const Bytes& payload) {
    return file.create(what, IB_USER_VERBS_CMD_ALLOC_PD, ib_uverbs_alloc_pd{}, 20, payload);
  };
  const ib_uverbs_dealloc_pd spare{alloc("short PD", bytes_of(uapi::PdCommand{1}))};
  file.show_shape("PD");
  show("short PD's number fits 16 bits", file.words[1] <= UINT16_MAX);
  file.send("free PD", IB_USER_VERBS_CMD_DEALLOC_PD, spare);
  file.send("free PD again", IB_USER_VERBS_CMD_DEALLOC_PD, spare);
  alloc("PD with unknown flags", bytes_of(uapi::PdCommand{0x100}));
  alloc("PD with a reserved field", bytes_of(uapi::PdCommand{0, 1}));
  alloc("PD with half a payload", bytes_of(uint32_t{}));
  alloc("PD with trailing zeros", bytes_of(uapi::PdCommand{}, 16));
  alloc("PD with trailing data", bytes_of(std::array<uint64_t, 2>{0, 1}));
  return alloc("PD", {});
}

void probe_memory(DeviceFile& file, uint32_t pd) {
  const uint64_t pages = map();
  const auto reg = [&](const std::string& what, const ib_uverbs_reg_mr& request,
                       const Bytes& payload = {}) {
    return file.create("MR " + what, IB_USER_VERBS_CMD_REG_MR, request, 12, payload);
  };
  const auto range = [&](uint64_t start, uint64_t length, uint32_t access) {
    return ib_uverbs_reg_mr{0, start, length, start, pd, access};
  };
  for (unsigned bit = 0; bit < 32; ++bit) {
    reg(fmt::format("with access bit {}", bit), range(pages, 100, 1u << bit));
    reg(fmt::format("with local writing and bit {}", bit), range(pages, 100, 1u << bit | 1));
  }
  reg("of no bytes", range(pages, 0, 1));
  reg("of no bytes inside a page", range(pages + 1, 0, 1));
  reg("at address 0", range(0, 100, 1));
  reg("that wraps", range(pages, UINT64_MAX, 1));
  reg("to write read-only memory", range(map(kRingBytes, PROT_READ), 100, 1));
  reg("to read read-only memory", range(map(kRingBytes, PROT_READ), 100, 0));
  reg("to write inaccessible memory", range(map(kRingBytes, PROT_NONE), 100, 1));
  reg("to read inaccessible memory", range(map(kRingBytes, PROT_NONE), 100, 0));
  reg("at another iova", {0, pages, 100, 1u << 20, pd, 1});
  reg("at an iova of another offset", {0, pages, 100, 1, pd, 1});
  reg("in no PD", {0, pages, 100, pages, kNoHandle, 1});
  reg("with a payload", range(pages, 100, 1), bytes_of(uint64_t{1}));

  const uint32_t mr = reg("", range(pages, 100, 1));
  show("MR's keys are equal", file.words[1] == file.words[2]);
  file.send("free a PD in use", IB_USER_VERBS_CMD_DEALLOC_PD, ib_uverbs_dealloc_pd{pd});
  file.send("free an MR as a PD", IB_USER_VERBS_CMD_DEALLOC_PD, ib_uverbs_dealloc_pd{mr});
  file.send("free MR", IB_USER_VERBS_CMD_DEREG_MR, ib_uverbs_dereg_mr{mr});
  for (const uint8_t type : {0, 1, 2, 3}) {
    file.send(fmt::format("window of type {}", type), IB_USER_VERBS_CMD_ALLOC_MW,
              ib_uverbs_alloc_mw{0, pd, type}, 8);
  }
}

uint32_t probe_cqs(DeviceFile& file) {
  const auto create = [&](const std::string& what, uint32_t entries, const Bytes& payload,
                          uint32_t vector = 0, int channel = -1) {
    return file.create("CQ " + what, IB_USER_VERBS_CMD_CREATE_CQ,
                       ib_uverbs_create_cq{0, 0, entries, vector, channel}, 24, payload);
  };
  const auto ring = [](uint64_t address, uint16_t flags = 1, size_t size_bytes = 16) {
    return bytes_of(uapi::CqCommand{address, flags}, size_bytes);
  };
  create("without a payload", 64, {});
  create("with the oldest payload", 64, ring(map(), 0, 8));
  create("without the RNIC flag", 64, ring(map(), 0));
  create("with unknown flags", 64, ring(map(), 3));
  create("with a reserved field", 64, bytes_of(uapi::CqCommand{map(), 1, 1}));
  create("of no entries", 0, ring(map()));
  create("of 100 entries", 100, ring(map()));
  create("beyond max_cqe", 8192, ring(map(size_t{8192} * 64)));
  create("of 2^31 entries", 1u << 31, ring(map()));
  create("inside a page", 64, ring(map() + 64));
  create("in read-only memory", 64, ring(map(kRingBytes, PROT_READ)));
  create("on vector 999", 64, ring(map()), 999);
  create("on a closed channel", 64, ring(map()), 0, 999);
  create("on another kind of file", 64, ring(map()), 0, file.fd());
  const ib_uverbs_destroy_cq spare{0, create("to destroy", 64, ring(map()))};
  file.show_shape("CQ");
  file.send("destroy CQ", IB_USER_VERBS_CMD_DESTROY_CQ, spare, 8);
  file.send("destroy CQ again", IB_USER_VERBS_CMD_DESTROY_CQ, spare, 8);
  return create("", 256, ring(map()));
}

uint32_t probe_qps(DeviceFile& file, uint32_t pd, uint32_t cq) {
  using Request = ib_uverbs_create_qp;
  const auto usual = [&] { return Request{0, 0, pd, cq, cq, 0, 16, 16, 1, 1, 0, 0, IBV_QPT_RC}; };
  const auto rings = [] {
    return uapi::RcQpCommand{
        {map(size_t{2} * kRingBytes), map(), map(), map()},
        {kRingBytes + sizeof(gdma::RollbackArea), kRingBytes, kRingBytes, kRingBytes}};
  };
  const auto create = [&](const std::string& what, const Request& request, const Bytes& payload) {
    return file.create("QP " + what, IB_USER_VERBS_CMD_CREATE_QP, request, 64, payload);
  };
  const auto vary = [&]<class T>(const std::string& what, T Request::*field, uint32_t value) {
    Request request = usual();
    request.*field = value;
    create(what, request, bytes_of(rings(), 48));
  };
  for (const uint32_t type : {0, 1, 4, 5, 9, 10, 255})
    vary(fmt::format("of type {}", type), &Request::qp_type, type);
  vary("in no PD", &Request::pd_handle, kNoHandle);
  vary("without a CQ", &Request::recv_cq_handle, kNoHandle);
  vary("with an SRQ", &Request::is_srq, 1);
  vary("without sends", &Request::max_send_wr, 0);
  vary("without receives", &Request::max_recv_wr, 0);
  vary("with a million sends", &Request::max_send_wr, 1'000'000);
  vary("with 99 SGEs", &Request::max_send_sge, 99);
  vary("with inline data", &Request::max_inline_data, 5000);

  create("without a payload", usual(), {});
  create("with a short payload", usual(), bytes_of(rings(), 40));
  create("with trailing zeros", usual(), bytes_of(rings()));
  const auto spoil = [&](const std::string& what, auto change) {
    uapi::RcQpCommand command = rings();
    change(command);
    create(what, usual(), bytes_of(command));
  };
  spoil("with fixed WQEs", [](auto& command) { command.comp_mask = command.kFixedWqe; });
  spoil("with an empty ring", [](auto& command) { command.queue_size[1] = 0; });
  spoil("with a ring inside a page", [](auto& command) { command.queue_buf[2] += 64; });
  spoil("with an unmapped ring", [](auto& command) { command.queue_buf[3] = kPageBytes; });

  Request uc = usual();
  uc.qp_type = IBV_QPT_UC;
  uapi::UcQpCommand uc_rings{{map(), map(), map()}, {kRingBytes, kRingBytes, kRingBytes}};
  const uint32_t spare = create("for UC", uc, bytes_of(uc_rings));
  file.show_shape("UC QP");
  create("for UC with a short payload", uc, bytes_of(uc_rings, 32));
  uc_rings.comp_mask = 1;
  create("for UC with unknown flags", uc, bytes_of(uc_rings));
  file.send("destroy QP", IB_USER_VERBS_CMD_DESTROY_QP, ib_uverbs_destroy_qp{0, spare}, 4);

  const uint32_t qp = create("", usual(), bytes_of(rings(), 48));
  file.show_shape("RC QP");
  file.send("destroy a CQ in use", IB_USER_VERBS_CMD_DESTROY_CQ, ib_uverbs_destroy_cq{0, cq}, 8);
  return qp;
}

void probe_transitions(DeviceFile& file, uint32_t qp, const ibv_gid& gid, uint8_t gid_index) {
  using Request = ib_uverbs_modify_qp;
  const auto modify = [&](const std::string& what, Request request, auto change) {
    change(request);
    file.send("modify " + what, IB_USER_VERBS_CMD_MODIFY_QP, request);
  };
  const auto as_it_is = [](Request& /*request*/) {};
  const auto request_for = [&](const Transition& step) {
    return Request{.qp_handle = qp,
                   .attr_mask = static_cast<uint32_t>(step.mask),
                   .dest_qp_num = 0x400,
                   .qp_state = static_cast<uint8_t>(step.attr.qp_state),
                   .path_mtu = IBV_MTU_1024,
                   .port_num = 1,
                   .timeout = 14};
  };
  const Request init = request_for(to_init({}));
  const Request rts = request_for(to_rts({}));
  Request rtr = request_for(to_rtr({gid, 0}, {}));
  rtr.dest = {.sgid_index = gid_index, .hop_limit = 64, .is_global = 1, .port_num = 1};
  std::ranges::copy(gid.raw, rtr.dest.dgid);

  modify("no QP", init, [](Request& r) { r.qp_handle = kNoHandle; });
  modify("from RESET to RTS", rts, as_it_is);
  modify("to state 9", init, [](Request& r) { r.qp_state = 9; });
  modify("to port 0", init, [](Request& r) { r.port_num = 0; });
  modify("to port 9", init, [](Request& r) { r.port_num = 9; });
  modify("with an unknown flag", init, [](Request& r) { r.attr_mask |= 1 << 22; });
  modify("with a rate limit", init, [](Request& r) { r.attr_mask |= IBV_QP_RATE_LIMIT; });
  modify("to INIT", init, as_it_is);
  modify("without a global route", rtr, [](Request& r) { r.dest.is_global = 0; });
  modify("from an empty GID", rtr, [](Request& r) { r.dest.sgid_index = 15; });
  modify("from GID 99", rtr, [](Request& r) { r.dest.sgid_index = 99; });
  modify("through port 2", rtr, [](Request& r) { r.dest.port_num = 2; });
  modify("to GID zero", rtr, [](Request& r) { std::ranges::fill(r.dest.dgid, 0); });
  modify("from IPv4 to IPv6", rtr, [](Request& r) { r.dest.dgid[0] = 0xfd; });
  modify("to a silent neighbour", rtr, [](Request& r) { r.dest.dgid[15] = 77; });
  modify("with an alternate path", rtr, [](Request& r) { r.attr_mask |= IBV_QP_ALT_PATH; });
  modify("with MTU 9", rtr, [](Request& r) { r.path_mtu = 9; });
  modify("to RTR", rtr, as_it_is);
  modify("to RTS", rts, as_it_is);
  for (const ibv_qp_state state : {IBV_QPS_SQD, IBV_QPS_ERR, IBV_QPS_RTS, IBV_QPS_RESET})
    modify(fmt::format("on to state {}", +state), request_for(to_state(state)), as_it_is);
}

}  // namespace

void probe_commands(const Home& home) {
  const Device device;
  DeviceFile file(device);
  probe_context(file);
  const uint32_t pd = probe_pds(file);
  probe_memory(file, pd);
  const uint32_t qp = probe_qps(file, pd, probe_cqs(file));
  probe_transitions(file, qp, device.gid(1, home.gid_index), home.gid_index);
}

}  // namespace mana::test
