// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The kernel and adapter models, and make-believe programs to call them.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "sim/adapter/adapter.h"
#include "sim/kernel/kernel.h"

namespace mana::test {

using Bytes = std::vector<std::byte>;

template <class T>
Bytes to_bytes(const T& value, size_t size_bytes = sizeof(T)) {
  const auto all = std::as_bytes(std::span(&value, 1));
  Bytes bytes(all.begin(), all.end());
  bytes.resize(size_bytes);
  return bytes;
}

// Members past the end of `bytes` are zero.
template <class T>
T from_bytes(std::span<const std::byte> bytes) {
  T value{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof(T)),
              reinterpret_cast<std::byte*>(&value));
  return value;
}

// From text, in either family.
sim::IpAddress ip(const char* text);

class Computer final : sim::Host, sim::Events {
  sim::VirtualClock clock_;
  sim::LoopbackWire wire_;

 public:
  explicit Computer(const sim::KernelOptions& options = {});

  std::set<sim::FileId> readable;
  int sysfs_changes = 0;
  uint64_t programs_started = 0;
  sim::Adapter adapter;
  sim::Kernel kernel;

 private:
  void set_readable(sim::FileId file, bool is_readable) override;
  void sysfs_changed() override { ++sysfs_changes; }
  void qp_fatal(uint32_t qp_number) override { kernel.on_qp_fatal(qp_number); }
};

// Addresses count from 0, so that small numbers make valid pointers.
struct AddressSpace final : sim::Memory {
  static constexpr uint64_t kCommandStart = 0x1'0000;  // below is room for rings and MRs
  static constexpr uint64_t kReadOnlyStart = 0x3'0000;
  static constexpr uint64_t kEnd = 0x3'1000;

  static bool holds(uint64_t address, uint64_t size_bytes, bool writable);
  size_t read(std::span<const sim::ReadPiece> pieces) override;
  size_t write(std::span<const sim::WritePiece> pieces) override;

  Bytes bytes = Bytes(kEnd);
};

// A descriptor's number is that of its file. Destruction is the program's exit.
class Program final : public sim::Caller {
 public:
  static constexpr int kDmaBuf = 1000;  // the descriptor of a dma-buf
  static constexpr uint64_t kDmaBufBytes = 0x4000;
  static constexpr std::byte kUnwritten{0xaa};

  explicit Program(Computer& on);
  ~Program() override;

  // Both give an address that serves until the next system call returns.
  uint64_t place(std::span<const std::byte> bytes);
  uint64_t reserve(size_t size_bytes) { return place(Bytes(size_bytes, kUnwritten)); }
  Bytes load(uint64_t address, size_t size_bytes) const;

  sim::FileId open(std::string_view node_name);
  sim::CallResult write_to(sim::FileId file, std::span<const std::byte> data);
  sim::CallResult ioctl(sim::FileId file, uint64_t argument);
  void close(sim::FileId file);
  const std::set<sim::FileId>& files() const { return files_; }

  sim::ProcessId id() const override { return id_; }
  int pid() const override { return static_cast<int>(id_); }
  std::shared_ptr<sim::Memory> memory() override { return space_; }
  bool read(uint64_t address, std::span<std::byte> into) override;
  bool write(uint64_t address, std::span<const std::byte> from) override;
  bool is_mapped(uint64_t address, uint64_t size_bytes, bool writable) override;
  std::optional<sim::FileId> file_of(int descriptor) override;
  std::optional<sim::DmaBuf> import_dma_buf(int descriptor) override;

  sim::Kernel& kernel;

 private:
  sim::CallResult finish(const sim::CallResult& result);

  sim::ProcessId id_;
  std::shared_ptr<AddressSpace> space_ = std::make_shared<AddressSpace>();
  uint64_t next_free_ = AddressSpace::kCommandStart;
  std::set<sim::FileId> files_;
};

}  // namespace mana::test
