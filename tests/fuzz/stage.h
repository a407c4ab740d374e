// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the adapter's fuzzers share: two connected programs that may do anything, and a third whose
// keys and DMA addresses they know and whose memory they must never reach.
#pragma once

#include <functional>
#include <vector>

#include "tests/adapter/driver.h"
#include "tests/fuzz/input.h"

namespace mana::test {

class Program : public Driver {
 public:
  // Two MRs with mapped memory on either side, so that an overrun lands and is seen.
  static constexpr uint64_t kWritable = kUnregistered + 0x2000;
  static constexpr uint32_t kWritableBytes = 0x4000;
  static constexpr uint64_t kReadOnly = kUnregistered + 0x8000;

  Program(Testbed& bed, const DriverOptions& options);

  void check_stores() const;

  uint32_t writable_key;
  uint32_t read_only_key;
  uint32_t device_key;
  uint32_t fmr_key;
  std::vector<uint64_t> pages;  // of kWritable
};

class Stage {
 public:
  explicit Stage(Input& input);

  // Lets one program or the other act until the input ends, and checks the outcome.
  void play(const std::function<void(Program&)>& act);
  Program& peer_of(const Program& program) { return &program == &a ? b : a; }

  // Each is usually valid.
  Segment segment(const Program& program);
  Work work(Program& program);
  std::vector<Segment> receive(const Program& program);

  // A bounded number of the adapter's steps, with or without time passing.
  void run();
  void reconnect();

  const DriverOptions options;
  Testbed bed;
  Program a;
  Program b;
  Program bystander;

 private:
  void check() const;
  Segment stage_bytes(Program& program, Bytes bytes);
  Work registration(Program& program);

  Input& input_;
  uint32_t staged_ = 0;
};

}  // namespace mana::test
