// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/clients/doorbells.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include "sim/protocol/calls.h"

namespace mana::sim::host {
namespace {

// One recvmmsg().
class DoorbellBatch {
 public:
  static constexpr size_t kCapacity = 32;

  std::span<const Doorbell> receive(int socket) {
    for (size_t i = 0; i < kCapacity; ++i) {
      vectors_[i] = {&doorbells_[i], sizeof(Doorbell)};
      headers_[i] = {.msg_hdr = {.msg_iov = &vectors_[i], .msg_iovlen = 1}};
    }
    const int received = recvmmsg(socket, headers_.data(), kCapacity, 0, nullptr);
    int whole = 0;  // after a hang-up, empty messages follow without end
    while (whole < received && headers_[whole].msg_len == sizeof(Doorbell)) ++whole;
    return std::span(doorbells_).first(whole);
  }

 private:
  std::array<Doorbell, kCapacity> doorbells_;
  std::array<iovec, kCapacity> vectors_;
  std::array<mmsghdr, kCapacity> headers_;
};

// More than the socket holds, yet few enough that a program which never pauses starves no other.
constexpr int kBatchesPerTurn = 32;
constexpr int kSocketBufferBytes = 64 << 10;

}  // namespace

Doorbells::Doorbells(EventLoop& loop, Fabric& fabric, Reports& reports)
    : loop_(loop), fabric_(fabric), reports_(reports) {
  fabric.outlets().take_doorbells = [this](PageId page) { take_page(page); };
}

Descriptor Doorbells::map(std::shared_ptr<OpenFile> file, PageId page) {
  DescriptorPair ends = make_socket_pair();
  setsockopt(ends.program_end.get(), SOL_SOCKET, SO_SNDBUF, &kSocketBufferBytes,
             sizeof kSocketBufferBytes);
  pages_[file->id()] = page;
  Mapping& mapping = mappings_[page].emplace_back();
  mapping.file = std::move(file);
  mapping.page = page;
  mapping.socket = std::move(ends.daemon_end);
  mapping.watch.emplace(loop_, mapping.socket.get(),
                        EventLoop::Handlers{.on_ready = [this, &mapping] { take_from(mapping); },
                                            .on_hangup = [this, &mapping] { unmap(mapping); }});
  return std::move(ends.program_end);
}

void Doorbells::take(FileId file) {
  if (const auto found = pages_.find(file); found != pages_.end()) take_page(found->second);
}

void Doorbells::take_all() {
  for (const auto& [file, page] : pages_) take_page(page);
}

void Doorbells::take_page(PageId page) {
  const auto found = mappings_.find(page);
  if (found == mappings_.end()) return;
  for (const Mapping& mapping : found->second) take_from(mapping);
}

void Doorbells::take_from(const Mapping& mapping) {
  DoorbellBatch batch;
  for (int turn = 0; turn < kBatchesPerTurn; ++turn) {
    const std::span<const Doorbell> doorbells = batch.receive(mapping.socket.get());
    for (const Doorbell& doorbell : doorbells) {
      if (doorbell.size_bytes == sizeof doorbell.value) {
        fabric_.adapter().ring(mapping.page, doorbell.offset, doorbell.value);
      } else {
        reports_.violation(reports_.owner_of(mapping.page),
                           fmt::format("a store of {} bytes at offset {:#x} of the doorbell page; "
                                       "a doorbell is one store of 8 bytes",
                                       doorbell.size_bytes, doorbell.offset));
      }
    }
    if (doorbells.size() < DoorbellBatch::kCapacity) return;
  }
}

void Doorbells::unmap(const Mapping& mapping) {
  take_from(mapping);
  const PageId page = mapping.page;
  const FileId file = mapping.file->id();
  std::list<Mapping>& of_page = mappings_.at(page);
  of_page.remove_if([&](const Mapping& other) { return &other == &mapping; });
  if (of_page.empty()) {
    mappings_.erase(page);
    pages_.erase(file);
  }
}

}  // namespace mana::sim::host
