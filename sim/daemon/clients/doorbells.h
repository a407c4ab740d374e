// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <unordered_map>

#include "sim/daemon/clients/files.h"
#include "sim/daemon/fabric/reports.h"

namespace mana::sim::host {

// The mappings of doorbell pages. Each has a socket, on which its trapped stores arrive in order.
class Doorbells {
 public:
  Doorbells(EventLoop& loop, Fabric& fabric, Reports& reports);

  // Returns the program's end of the socket.
  Descriptor map(std::shared_ptr<OpenFile> file, PageId page);

  // Passes to the adapter every store that has been made to a context's page.
  void take(FileId file);
  void take_all();

 private:
  struct Mapping {
    std::shared_ptr<OpenFile> file;
    PageId page;
    Descriptor socket;
    std::optional<EventLoop::Watch> watch;
  };

  void take_page(PageId page);
  void take_from(const Mapping& mapping);
  void unmap(const Mapping& mapping);

  EventLoop& loop_;
  Fabric& fabric_;
  Reports& reports_;
  std::unordered_map<PageId, std::list<Mapping>> mappings_;
  std::unordered_map<FileId, PageId> pages_;
};

}  // namespace mana::sim::host
