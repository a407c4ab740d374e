// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/kernel/computer.h"

#include <arpa/inet.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <stdexcept>

namespace mana::test {

sim::IpAddress ip(const char* text) {
  sim::IpAddress address{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (!inet_pton(AF_INET, text, &address[12]) && !inet_pton(AF_INET6, text, address.data())) {
    throw std::invalid_argument(text);
  }
  return address;
}

Computer::Computer(const sim::KernelOptions& options)
    : adapter(sim::adapter_config(options.profile), clock_, wire_, *this),
      kernel(options, adapter, *this) {}

void Computer::set_readable(sim::FileId file, bool is_readable) {
  const bool changed = is_readable ? readable.insert(file).second : readable.erase(file) > 0;
  if (!changed) throw std::logic_error("set_readable() reported no change");
}

bool AddressSpace::holds(uint64_t address, uint64_t size_bytes, bool writable) {
  const uint64_t end = writable ? kReadOnlyStart : kEnd;
  return address <= end && size_bytes <= end - address;
}

size_t AddressSpace::read(std::span<const sim::ReadPiece> pieces) {
  size_t done = 0;
  for (const auto& [address, data, size_bytes] : pieces) {
    if (!holds(address, size_bytes, false)) break;
    std::copy_n(bytes.data() + address, size_bytes, data);
    ++done;
  }
  return done;
}

size_t AddressSpace::write(std::span<const sim::WritePiece> pieces) {
  size_t done = 0;
  for (const auto& [address, data, size_bytes] : pieces) {
    if (!holds(address, size_bytes, true)) break;
    std::copy_n(data, size_bytes, bytes.data() + address);
    ++done;
  }
  return done;
}

Program::Program(Computer& on) : kernel(on.kernel), id_(sim::ProcessId{++on.programs_started}) {}

Program::~Program() {
  kernel.process_ended(id_);
  for (const sim::FileId file : files_) kernel.close(file);
}

uint64_t Program::place(std::span<const std::byte> bytes) {
  if (!write(next_free_, bytes)) throw std::length_error("the command does not fit");
  return std::exchange(next_free_, next_free_ + bytes.size());
}

Bytes Program::load(uint64_t address, size_t size_bytes) const {
  const auto part = std::span(space_->bytes).subspan(address, size_bytes);
  return {part.begin(), part.end()};
}

sim::FileId Program::open(std::string_view node_name) {
  const sim::OpenResult opened = kernel.open(node_name);
  if (opened.error) throw std::runtime_error("cannot open " + std::string(node_name));
  files_.insert(opened.file);
  return opened.file;
}

sim::CallResult Program::write_to(sim::FileId file, std::span<const std::byte> data) {
  return finish(kernel.write(*this, file, place(data), data.size()));
}

sim::CallResult Program::ioctl(sim::FileId file, uint64_t argument) {
  return finish(kernel.ioctl(*this, file, RDMA_VERBS_IOCTL, argument));
}

sim::CallResult Program::finish(const sim::CallResult& result) {
  next_free_ = AddressSpace::kCommandStart;
  if (result.new_file) files_.insert(result.new_file->file);
  return result;
}

void Program::close(sim::FileId file) {
  if (files_.erase(file)) kernel.close(file);
}

bool Program::read(uint64_t address, std::span<std::byte> into) {
  const sim::ReadPiece piece{address, into.data(), into.size()};
  return space_->read({&piece, 1}) == 1;
}

bool Program::write(uint64_t address, std::span<const std::byte> from) {
  const sim::WritePiece piece{address, from.data(), from.size()};
  return space_->write({&piece, 1}) == 1;
}

bool Program::is_mapped(uint64_t address, uint64_t size_bytes, bool writable) {
  return AddressSpace::holds(address, size_bytes, writable);
}

std::optional<sim::FileId> Program::file_of(int descriptor) {
  const auto file = static_cast<sim::FileId>(descriptor);
  return files_.contains(file) ? std::optional(file) : std::nullopt;
}

std::optional<sim::DmaBuf> Program::import_dma_buf(int descriptor) {
  if (descriptor != kDmaBuf) return std::nullopt;
  return sim::DmaBuf{space_, kDmaBufBytes};
}

}  // namespace mana::test
