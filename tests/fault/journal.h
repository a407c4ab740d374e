// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What a run has done: a log on request, a digest by which to compare two runs, and a tally.
#pragma once

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace mana::test::fault {

// Ends the seed as a failure unless `holds`.
template <class... Args>
void expect(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw std::runtime_error(fmt::format(otherwise, std::forward<Args>(args)...));
}

// A thousand seeds that lack one of these have stopped testing something.
enum class Seen : uint8_t {
  kRcMessage,
  kUcMessage,
  kUdMessage,
  kRead,
  kWrite,
  kRegistration,
  kLocalInvalidation,
  kRemoteInvalidation,
  kLocalError,
  kRemoteError,
  kReceiveError,
  kRnrExceeded,
  kRetriesExceeded,
  kFlush,
  kReportedByFlushCqe,
  kUnreportedAtModify,
  kDiscard,
  kFullQueue,
  kAbort,
  kWakeUp,
  kUnannouncedFlush,
  kResend,
  kRnr,
  kReusedNumber,
  kSharedMessage,
  kWaitingMessage,
  kSharedBufferError,
  kLastWqe,
  kCount
};
using Tally = std::array<uint64_t, size_t(Seen::kCount)>;
std::string_view name_of(Seen seen);

class Journal {
 public:
  // `log` may be null.
  Journal(Tally& tally, std::FILE* log) : tally_(tally), log_(log) {}

  bool verbose() const { return log_ != nullptr; }
  template <class... Args>
  void note(fmt::format_string<Args...> line, Args&&... args) const {
    if (log_) fmt::print(log_, "{}\n", fmt::format(line, std::forward<Args>(args)...));
  }

  void count(Seen seen, uint64_t times = 1) { tally_[size_t(seen)] += times; }
  void absorb(uint64_t value) { digest_ = (digest_ ^ value ^ digest_ >> 29) * 0x100'0000'01b3; }
  uint64_t digest() const { return digest_; }

 private:
  Tally& tally_;
  std::FILE* log_;
  uint64_t digest_ = 1;
};

}  // namespace mana::test::fault
