// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/device.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <span>
#include <stdexcept>

namespace mana::test {
namespace {

Context open_first(const std::function<bool(ibv_device*)>& suits, const std::string& what) {
  int count = 0;
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      checked(ibv_get_device_list(&count), "ibv_get_device_list"), ibv_free_device_list);
  for (ibv_device* device : std::span(list.get(), count)) {
    if (suits(device)) return Context(checked(ibv_open_device(device), "ibv_open_device"));
  }
  throw std::runtime_error("there is no " + what);
}

Context open_by_name(const char* name) {
  return open_first(
      [&](ibv_device* device) { return std::strcmp(ibv_get_device_name(device), name) == 0; },
      fmt::format("RDMA device named {}", name));
}

// Asking sysfs opens no context. Only a device with RDMA has GIDs.
bool is_mana_rdma(ibv_device* device) {
  const std::string folder = device->ibdev_path;
  std::string vendor;
  std::ifstream(folder + "/device/vendor") >> vendor;
  return vendor == "0x1414" && std::ifstream(folder + "/ports/1/gid_attrs/types/0");
}

Context open_default() {
  const char* name = std::getenv("MANA_TEST_DEVICE");
  return name ? open_by_name(name) : open_first(is_mana_rdma, "MANA device with RDMA");
}

}  // namespace

Device::Device() : Device(open_default()) {}
Device::Device(const char* name) : Device(open_by_name(name)) {}
Device::Device(Context context) : owned_(std::move(context)), context_(owned_.get()) {}
Device::Device(ibv_context* context) : context_(context) {}

Device Device::ethernet() {
  return Device(open_first(std::not_fn(is_mana_rdma), "Ethernet device"));
}

ibv_device_attr Device::attributes() const {
  ibv_device_attr attr{};
  check(ibv_query_device(context_, &attr), "ibv_query_device");
  return attr;
}

ibv_port_attr Device::port_attributes(uint8_t port) const {
  ibv_port_attr attr{};
  check(ibv_query_port(context_, port, &attr), "ibv_query_port");
  return attr;
}

ibv_gid Device::gid(uint8_t port, int index) const {
  ibv_gid gid{};
  if (ibv_query_gid(context_, port, index, &gid)) check(errno ? errno : EINVAL, "ibv_query_gid");
  return gid;
}

std::optional<ibv_async_event> Device::try_event() const {
  if (!is_readable(context_->async_fd)) return std::nullopt;
  ibv_async_event event{};
  if (ibv_get_async_event(context_, &event)) {
    if (errno == EAGAIN) return std::nullopt;
    check(errno, "ibv_get_async_event");
  }
  ibv_ack_async_event(&event);
  return event;
}

ibv_async_event Device::wait_event() const {
  std::optional<ibv_async_event> event;
  wait_until([&] { return (event = try_event()).has_value(); }, "an asynchronous event");
  return *event;
}

void Device::wait_until(const std::function<bool()>& done, const char* what) const {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(patience_seconds_);
  while (!done()) {
    if (Clock::now() > deadline)
      throw std::runtime_error(fmt::format("waited {} s in vain for {}", patience_seconds_, what));
    if (idle_)
      idle_();
    else
      nap();
  }
}

Pd make_pd(const Device& device) {
  return Pd(checked(ibv_alloc_pd(device.context()), "ibv_alloc_pd"));
}

Channel make_channel(const Device& device) {
  return Channel(checked(ibv_create_comp_channel(device.context()), "ibv_create_comp_channel"));
}

// Unlike sched_yield(), which on a busy machine gives away a whole time slice each time.
void nap() {
  usleep(1);
}

bool is_readable(int fd) {
  pollfd entry{.fd = fd, .events = POLLIN};
  return poll(&entry, 1, 0) == 1 && (entry.revents & POLLIN);
}

}  // namespace mana::test
