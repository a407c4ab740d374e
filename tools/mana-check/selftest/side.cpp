// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/selftest/side.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "tools/mana-check/survey/survey.h"

namespace mana::check {
namespace {

constexpr unsigned kRemoteAccess = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
// Longer lists and messages cross the 24-bit wrap.
constexpr uint32_t kFirstPsn = 0xff'fff0;

uint8_t initial_byte(bool of_leader, uint32_t offset) {
  return ((offset * 0x9e37'79b1u) >> 24) ^ (of_leader ? 0xff : 0);
}

bool is_readable(int fd) {
  pollfd state{.fd = fd, .events = POLLIN};
  return poll(&state, 1, 0) == 1 && (state.revents & POLLIN);
}

void skip_without_locked_memory(const std::function<void()>& create) {
  try {
    create();
  } catch (const std::system_error& failure) {
    if (failure.code().value() != ENOMEM) throw;
    throw Skipped(fmt::format("needs more locked memory ({})", failure.what()));
  }
}

}  // namespace

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

Side::Side(const Setting& setting, const Link& link, Sightings& seen)
    : leads(setting.leads),
      terms(setting.terms),
      setting_(setting),
      link_(link),
      seen_(seen),
      context_(created(open_device(setting.route.device).release(), "ibv_open_device")),
      provider_(*context_) {}

void Side::open(const Shape& shape) {
  shape_ = shape;
  skip_without_locked_memory([&] {
    create_all_but_qp();
    create_qp();
  });
  restore({0, shape.memory_bytes});
  connect();
}

void Side::open_another_qp() {
  earlier_qps_.push_back(std::move(qp_));
  skip_without_locked_memory([&] { create_qp(); });
  connect();
}

void Side::create_all_but_qp() {
  pd_.reset(created(shape_.holds_fmrs ? provider_.alloc_fmr_pd(context()) : ibv_alloc_pd(context()),
                    "ibv_alloc_pd"));
  const std::span<uint8_t> bytes = pages_.emplace(shape_.memory_bytes).bytes();
  mr_.reset(created(
      ibv_reg_mr(pd_.get(), bytes.data(), bytes.size(), IBV_ACCESS_LOCAL_WRITE | kRemoteAccess),
      "ibv_reg_mr"));
  channel_.reset(created(ibv_create_comp_channel(context()), "ibv_create_comp_channel"));
  const auto create_cq = [&](uint32_t entries) {
    const int size = static_cast<int>(entries ? entries : shape_.depth);
    return Cq(created(ibv_create_cq(context(), size, nullptr, channel_.get(), 0), "ibv_create_cq"));
  };
  send_cq_ = create_cq(shape_.send_cq_entries);
  recv_cq_ = shape_.watches_recv_rings
                 ? recv_rings_.emplace(pd_.get()).create_cq(shape_.recv_cq_entries)
                 : create_cq(shape_.recv_cq_entries);
  if (!shape_.shares_receives) return;
  ibv_srq_init_attr attr{.attr = {.max_wr = shape_.depth, .max_sge = shape_.sges}};
  srq_.reset(created(ibv_create_srq(pd_.get(), &attr), "ibv_create_srq"));
}

void Side::create_qp() {
  ibv_qp_init_attr attr{
      .send_cq = send_cq(),
      .recv_cq = recv_cq(),
      .srq = srq_.get(),
      .cap = {shape_.depth, shape_.depth, shape_.sges, shape_.sges, shape_.inline_bytes},
      .qp_type = shape_.type};
  qp_.reset(created(ibv_create_qp(pd_.get(), &attr), "ibv_create_qp"));
  granted_ = attr.cap;
  if (!recv_rings_) return;
  seen_.cq_ring_entries_tried = recv_rings_->most_entries_tried();
  seen_.cq_ring_entries_taken = recv_rings_->most_entries_taken();
}

tools::Path Side::path() const {
  return {.mtu = terms.mtu,
          .psn = kFirstPsn,
          .timeout = 16,        // 268 ms
          .min_rnr_timer = 14,  // 1.28 ms
          .max_reads = terms.max_reads,
          .access = kRemoteAccess,
          .qkey = kQkey,
          .port = setting_.route.port,
          .gid_index = static_cast<uint8_t>(setting_.route.source.index)};
}

void Side::connect() {
  const Message::Values other =
      meet({qp_->qp_num, reinterpret_cast<uintptr_t>(mr_->addr), mr_->rkey});
  other_qp_ = other[0];
  other_memory_ = other[1];
  other_key_ = other[2];

  const ibv_qp_type type = qp_->qp_type;
  ibv_ah_attr route = tools::address_vector(setting_.route.destination, path());
  modify(tools::to_init(path(), type), "moving the QP to INIT");
  modify(tools::to_rtr(route, other_qp_, path(), type), "moving the QP to RTR");
  modify(tools::to_rts(path(), type), "moving the QP to RTS");
  if (type == IBV_QPT_UD) ah_.reset(created(ibv_create_ah(pd_.get(), &route), "ibv_create_ah"));
  meet();
}

void Side::reconnect() {
  meet();
  move_to(IBV_QPS_RESET);
  restore({0, static_cast<uint32_t>(mr_->length)});
  connect();
}

void Side::modify(tools::Transition transition, const char* what) const {
  succeed(ibv_modify_qp(qp(), &transition.attr, transition.mask), what);
}

void Side::move_to(ibv_qp_state state) const {
  modify(tools::to_state(state), "ibv_modify_qp");
}

void Side::destroy_qp() {
  succeed(ibv_destroy_qp(qp_.release()), "ibv_destroy_qp");
}

Message::Values Side::meet(const Message::Values& values) const {
  link_.send({Message::kMeet, values});
  // The other side runs out of patience first, and has the better explanation.
  const std::optional<Message> answer = link_.peek(3 * setting_.patience);
  if (!answer) throw std::runtime_error("the other side does not answer");
  if (answer->kind != Message::kMeet) throw OtherSideGaveUp();
  return link_.receive({}).values;
}

bool Side::is_awaited() const {
  return link_.peek({}).has_value();
}

void Side::give_up_with_other_side() const {
  const std::optional<Message> waiting = link_.peek({});
  if (waiting && waiting->kind != Message::kMeet) throw OtherSideGaveUp();
}

void Side::restore(Extent extent) const {
  uint8_t* bytes = memory(0);
  for (uint32_t at = extent.offset; at < extent.offset + extent.length; ++at) {
    bytes[at] = initial_byte(leads, at);
  }
}

bool Side::is_untouched(Extent extent) const {
  const volatile uint8_t* bytes = memory(0);
  for (uint32_t at = extent.offset; at < extent.offset + extent.length; ++at) {
    if (bytes[at] != initial_byte(leads, at)) return false;
  }
  return true;
}

void Side::expect_arrived(Extent extent, std::optional<uint32_t> from) const {
  const uint8_t* bytes = memory(extent.offset);
  const uint32_t source = from.value_or(extent.offset);
  for (uint32_t at = 0; at < extent.length; ++at) {
    if (bytes[at] == initial_byte(!leads, source + at)) continue;
    throw std::runtime_error(fmt::format("byte {} of {} is wrong", at, extent.length));
  }
  const uint32_t end = extent.offset + extent.length;
  require(end == mr_->length || is_untouched({end, 1}), "the byte after the message has changed");
}

Request Side::request(ibv_wr_opcode opcode, Extent extent) const {
  Request request{{.wr_id = extent.offset, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED},
                  {{reinterpret_cast<uintptr_t>(memory(extent.offset)), extent.length, mr_->lkey}}};
  request.wr.imm_data = htonl(kImmediate);
  if (ah_) {
    request.wr.wr.ud = {ah_.get(), other_qp_, kQkey};
  } else {
    request.wr.wr.rdma = {other_memory_ + extent.offset, other_key_};
  }
  return request;
}

int Side::try_post(std::vector<Request> list) const {
  for (Request& request : list) {
    request.wr.sg_list = request.sges.data();
    request.wr.num_sge = static_cast<int>(request.sges.size());
    request.wr.next = &request == &list.back() ? nullptr : &(&request)[1].wr;
  }
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(qp(), &list.front().wr, &refused);
}

void Side::post(std::vector<Request> list) const {
  succeed(try_post(std::move(list)), "ibv_post_send");
}

void Side::post_receives(const std::vector<Extent>& list) const {
  std::vector<ibv_sge> sges(list.size());
  std::vector<ibv_recv_wr> wrs(list.size());
  for (size_t at = 0; at < list.size(); ++at) {
    sges[at] = {reinterpret_cast<uintptr_t>(memory(list[at].offset)), list[at].length, mr_->lkey};
    wrs[at] = {list[at].offset, at + 1 < list.size() ? &wrs[at + 1] : nullptr, &sges[at], 1};
  }
  ibv_recv_wr* refused = nullptr;
  if (srq_) {
    succeed(ibv_post_srq_recv(srq_.get(), wrs.data(), &refused), "ibv_post_srq_recv");
  } else {
    succeed(ibv_post_recv(qp(), wrs.data(), &refused), "ibv_post_recv");
  }
}

std::optional<ibv_wc> Side::poll(ibv_cq* cq) const {
  ibv_wc completion{};
  const int count = ibv_poll_cq(cq, 1, &completion);
  if (count < 0) succeed(-count, "ibv_poll_cq");
  if (count == 0) return std::nullopt;
  if (completion.status != IBV_WC_SUCCESS) seen_.add(completion, cq == recv_cq());
  return completion;
}

ibv_wc Side::next(ibv_cq* cq) const {
  ibv_wc completion{};
  const auto arrives = [&] {
    const std::optional<ibv_wc> found = poll(cq);
    if (found) completion = *found;
    return found.has_value();
  };
  wait_until(arrives, cq == send_cq() ? "a send completion" : "a receive completion");
  return completion;
}

ibv_wc Side::expect(ibv_cq* cq, uint32_t offset, ibv_wc_status status) const {
  const ibv_wc completion = next(cq);
  require(completion.status == status,
          fmt::format("a request ended with '{}' (vendor code {:#x}), not '{}'",
                      ibv_wc_status_str(completion.status), completion.vendor_err,
                      ibv_wc_status_str(status)));
  require(completion.wr_id == offset,
          fmt::format("request {} completed where {} was due", completion.wr_id, offset));
  return completion;
}

void Side::expect_event(ibv_cq* cq) const {
  wait_until([&] { return is_readable(channel_->fd); }, "a CQ event");
  ibv_cq* woken = nullptr;
  void* unused = nullptr;
  succeed(ibv_get_cq_event(channel_.get(), &woken, &unused), "ibv_get_cq_event");
  ibv_ack_cq_events(woken, 1);
  require(woken == cq, "the event names another CQ");
}

void Side::await_any_event() const {
  pollfd sources[] = {{.fd = channel_->fd, .events = POLLIN},
                      {.fd = context_->async_fd, .events = POLLIN}};
  const auto limit = std::chrono::milliseconds(setting_.patience);
  require(::poll(sources, 2, static_cast<int>(limit.count())) > 0, "no event came");
}

void Side::read_async_events() const {
  ibv_async_event event{};
  while (is_readable(context_->async_fd) && ibv_get_async_event(context(), &event) == 0) {
    if (const uint32_t type = event.event_type; type < 32) seen_.events |= 1u << type;
    ibv_ack_async_event(&event);
  }
}

void Side::wait_until(const std::function<bool()>& done, const char* what) const {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + setting_.patience;
  for (unsigned pause_us = 20; !done(); pause_us = std::min(2 * pause_us, 5000u)) {
    give_up_with_other_side();
    if (steady_clock::now() > deadline) {
      throw TimedOut(fmt::format("waited {} s in vain for {}", setting_.patience.count(), what));
    }
    read_async_events();
    usleep(pause_us);
  }
}

std::vector<Extent> row(uint32_t count, uint32_t length) {
  std::vector<Extent> extents(count);
  for (uint32_t at = 0; at < count; ++at) extents[at] = {at * length, length};
  return extents;
}

void settle() {
  usleep(50'000);
}

}  // namespace mana::check
