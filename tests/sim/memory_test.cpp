// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "sim/daemon/host/memory_map.h"
#include "sim/daemon/host/process_memory.h"

namespace mana::sim::host {
namespace {

constexpr size_t kPage = 4096;

// Four pages: writable, writable, read-only, inaccessible.
class OwnMemory : public testing::Test {
 protected:
  OwnMemory() {
    mprotect(pages_ + 2 * kPage, kPage, PROT_READ);
    mprotect(pages_ + 3 * kPage, kPage, PROT_NONE);
  }
  ~OwnMemory() override { munmap(pages_, 4 * kPage); }

  uint64_t at(size_t offset) const { return reinterpret_cast<uintptr_t>(pages_) + offset; }
  static Descriptor open_self(const char* path) { return Descriptor(open(path, O_RDWR)); }

  std::byte* pages_ = static_cast<std::byte*>(
      mmap(nullptr, 4 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const std::byte one_{1};
};

TEST_F(OwnMemory, TheQueryAndTheListingAgreeOnWhatIsMapped) {
  const Descriptor maps(open("/proc/self/maps", O_RDONLY));
  std::ifstream stream("/proc/self/maps");
  const std::string listing(std::istreambuf_iterator<char>(stream), {});
  const std::pair<MappingNeed, bool> cases[] = {
      {{at(1), 2 * kPage - 1, true}, true}, {{at(1), 2 * kPage, true}, false},
      {{at(0), 3 * kPage, false}, true},    {{at(0), 3 * kPage + 1, false}, false},
      {{0, kPage, false}, false},           {{at(0), ~uint64_t{}, false}, false},
  };
  for (const auto& [need, expected] : cases) {
    EXPECT_EQ(is_mapped(maps.get(), need), expected) << need.size_bytes;
    EXPECT_EQ(is_mapped_in_listing(listing, need), expected) << need.size_bytes;
  }
  EXPECT_FALSE(is_mapped_in_listing("1000-2000 rw-p\n3000-4000 rw-p\n", {0x1000, 0x3000, false}));
}

TEST_F(OwnMemory, TheMostPiecesArriveByPidAndByFileAlike) {
  for (const pid_t pid : {getpid(), 0}) {
    std::fill_n(pages_, 2 * kPage, std::byte{});
    ProcessMemory memory(pid, at(kPage), open_self("/proc/self/mem"));
    std::vector<WritePiece> pieces;
    for (size_t i = 0; i < Memory::kMaxPieces; ++i) pieces.push_back({at(2 * i), &one_, 1});
    EXPECT_EQ(memory.write(pieces), Memory::kMaxPieces);
    EXPECT_EQ(std::count(pages_, pages_ + kPage, one_), Memory::kMaxPieces);
  }
}

TEST_F(OwnMemory, ATransferStopsAtTheFirstBadPieceAndTheProcessLives) {
  for (const pid_t pid : {getpid(), 0}) {
    ProcessMemory memory(pid, at(kPage), open_self("/proc/self/mem"));
    const WritePiece pieces[] = {{at(0), &one_, 1}, {8, &one_, 1}, {at(1), &one_, 1}};
    EXPECT_EQ(memory.write(pieces), 1);
    EXPECT_EQ(pages_[1], std::byte{});
    EXPECT_FALSE(memory.has_exited());
  }
}

// As after exec: the pid is valid, but its image lacks the mark, and the old file reaches nothing.
TEST_F(OwnMemory, NothingReachesAnImageWithoutTheMark) {
  ProcessMemory memory(getpid(), at(3 * kPage), Descriptor());
  const WritePiece piece{at(0), &one_, 1};
  EXPECT_EQ(memory.write({&piece, 1}), 0);
  EXPECT_EQ(pages_[0], std::byte{});
  EXPECT_TRUE(memory.has_exited());
}

}  // namespace
}  // namespace mana::sim::host
