// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace mana::test {

// Threads whose exceptions fail the test. They are stopped and joined at the end of the scope.
class Workers {
 public:
  ~Workers() { finish(); }

  void run(std::function<void()> work) {
    threads_.emplace_back([work = std::move(work)] {
      try {
        work();
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
    });
  }

  void loop(std::function<void()> step) {
    run([this, step = std::move(step)] {
      for (; !stopping_.load(std::memory_order_relaxed); sched_yield()) step();
    });
  }

  void finish() {
    stopping_ = true;
    threads_.clear();
  }

 private:
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace mana::test
