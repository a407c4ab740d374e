// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/resources.h"

#include "sim/pci/firmware/refusal.h"
#include "sim/pci/layout/registers.h"

namespace mana::sim::pci {

Resources::Resources(Core& core) : core_(core) {
  core.commands.add(this, &Resources::verify_version, &Resources::query, &Resources::list_devices,
                    &Resources::register_device, &Resources::deregister_device,
                    &Resources::allocate_page, &Resources::free_page,
                    &Resources::create_event_queue, &Resources::test_event_queue,
                    &Resources::destroy_event_queue);
}

// Without capabilities, drivers use neither interrupt moderation nor pages above 2 MiB.
VerifyVersion::Response Resources::verify_version(const VerifyVersion& request) {
  constexpr uint64_t kProtocol = 1;
  require(request.oldest_protocol <= kProtocol && kProtocol <= request.newest_protocol,
          "the driver does not speak protocol {}", kProtocol);
  return {.protocol = kProtocol};
}

// NOLINTNEXTLINE(readability-make-member-function-const): the table of commands takes no const one.
QueryResources::Response Resources::query(const QueryResources& /*request*/) {
  const Limits& limits = core_.adapter.config().limits;
  return {.send_queues = limits.max_qp,
          .recv_queues = limits.max_qp,
          .completion_queues = limits.max_cq,
          .event_queues = kMaxEventQueues,
          .doorbell_pages = limits.max_pages,
          .memory_keys = limits.max_mr,
          .vectors = kVectors};
}

ListDevices::Response Resources::list_devices(const ListDevices& /*request*/) {
  return {.count = 3,
          .devices = {{DeviceType::kChannel}, {DeviceType::kEthernet}, {DeviceType::kRdma}}};
}

RegisterDevice::Response Resources::register_device(const RegisterDevice& /*request*/, Call& call) {
  const DeviceType type = call.header.device.type;
  require(type == DeviceType::kEthernet || type == DeviceType::kRdma, "there is no device {}",
          uint32_t(type));
  require(!device_pages_.contains(type), "device {} is registered already", uint32_t(type));
  const PageId page = granted(core_.adapter.create_doorbell_page());
  device_pages_[type] = page;
  return {kDevicePd, kPhysicalKey, page};
}

void Resources::deregister_device(const DeregisterDevice& /*request*/, Call& call) {
  const DeviceType type = call.header.device.type;
  require(device_pages_.contains(type), "device {} is not registered", uint32_t(type));
  granted(core_.adapter.destroy_doorbell_page(device_pages_[type]));
  device_pages_.erase(type);
}

AllocateRange::Response Resources::allocate_page(const AllocateRange& request) {
  require(request.resource == kDoorbellPageResource && request.count == 1 && request.alignment <= 1,
          "only single doorbell pages of 4 KiB can be allocated");
  const PageId page = granted(core_.adapter.create_doorbell_page());
  allocated_pages_.insert(page);
  return {page};
}

void Resources::free_page(const FreeRange& request) {
  require(request.resource == kDoorbellPageResource && request.count == 1 &&
              allocated_pages_.contains(request.first),
          "that range was not allocated");
  granted(core_.adapter.destroy_doorbell_page(request.first));
  allocated_pages_.erase(request.first);
}

CreateQueue::Response Resources::create_event_queue(const CreateQueue& request) {
  require(request.type == QueueType::kEvent, "this command makes only EQs");
  auto queue = std::make_unique<EventQueue>(core_.queues, request.doorbell_page,
                                            core_.regions.ring(request.region, request.size_bytes),
                                            request.vector);
  core_.regions.hand_over(request.region);
  const uint32_t id = queue->id();
  event_queues_[id] = std::move(queue);
  return {id};
}

void Resources::test_event_queue(const TestEventQueue& request) {
  core_.queues.require_event_queue(request.id);
  core_.queues.raise(request.id, EventType::kTest);
}

void Resources::destroy_event_queue(const DisableQueue& request) {
  require(request.type == QueueType::kEvent && event_queues_.erase(request.id) == 1,
          "the driver has made no EQ {:#x}", request.id);
}

}  // namespace mana::sim::pci
