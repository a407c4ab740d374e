// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/pci/firmware/core.h"

namespace mana::sim::pci {

// The commands by which a driver finds the devices, and gets doorbell pages and event queues.
class Resources {
 public:
  explicit Resources(Core& core);

 private:
  VerifyVersion::Response verify_version(const VerifyVersion& request);
  QueryResources::Response query(const QueryResources& request);
  ListDevices::Response list_devices(const ListDevices& request);
  RegisterDevice::Response register_device(const RegisterDevice& request, Call& call);
  void deregister_device(const DeregisterDevice& request, Call& call);
  AllocateRange::Response allocate_page(const AllocateRange& request);
  void free_page(const FreeRange& request);
  CreateQueue::Response create_event_queue(const CreateQueue& request);
  void test_event_queue(const TestEventQueue& request);
  void destroy_event_queue(const DisableQueue& request);

  Core& core_;
  std::map<DeviceType, PageId> device_pages_;
  std::set<PageId> allocated_pages_;
  std::map<uint32_t, std::unique_ptr<EventQueue>> event_queues_;
};

}  // namespace mana::sim::pci
