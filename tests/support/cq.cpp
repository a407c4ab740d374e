// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/cq.h"

#include <fmt/format.h>

#include <stdexcept>

#include "tests/support/print.h"

namespace mana::test {
namespace {

size_t poll_into(ibv_cq* cq, ibv_wc* first, size_t most) {
  const int count = ibv_poll_cq(cq, static_cast<int>(most), first);
  if (count < 0) check(-count, "ibv_poll_cq");
  return count;
}

}  // namespace

Cq::Cq(const Device& device, int depth, ibv_comp_channel* channel, void* cq_context)
    : Cq(device, ibv_create_cq(device.context(), depth, cq_context, channel, 0)) {}

Cq::Cq(const Device& device, ibv_cq* cq) : device_(&device), cq_(checked(cq, "creating a CQ")) {}

std::vector<ibv_wc> Cq::poll(size_t most) const {
  std::vector<ibv_wc> completions(most);
  completions.resize(poll_into(get(), completions.data(), most));
  return completions;
}

std::vector<ibv_wc> Cq::wait(size_t count) const {
  std::vector<ibv_wc> completions(count);
  size_t seen = 0;
  const auto have_all = [&] {
    seen += poll_into(get(), completions.data() + seen, count - seen);
    return seen == count;
  };
  try {
    device_->wait_until(have_all, "completions");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: got {} of {}{}", error.what(), seen, count,
                                         seen ? ", last " + to_string(completions[seen - 1]) : ""));
  }
  return completions;
}

void Cq::arm(bool solicited_only) const {
  check(ibv_req_notify_cq(get(), solicited_only), "ibv_req_notify_cq");
}

ibv_cq* try_cq_event(ibv_comp_channel* channel) {
  if (!is_readable(channel->fd)) return nullptr;
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  if (ibv_get_cq_event(channel, &cq, &cq_context)) check(errno, "ibv_get_cq_event");
  ibv_ack_cq_events(cq, 1);
  return cq;
}

ibv_cq* wait_cq_event(const Device& device, ibv_comp_channel* channel) {
  ibv_cq* cq = nullptr;
  device.wait_until([&] { return (cq = try_cq_event(channel)) != nullptr; }, "a completion event");
  return cq;
}

}  // namespace mana::test
