// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the control path needs of the operating system's threads.
#pragma once

#include <pthread.h>

namespace mana::kernel {

// Puts off the thread's cancellation, since nothing here unwinds.
class [[nodiscard]] Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(state_, nullptr); }

 private:
  int state_ = PTHREAD_CANCEL_ENABLE;
};

// std::mutex reports errors through libstdc++.
class Mutex {
 public:
  Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex() { pthread_mutex_destroy(&mutex_); }

  // Commands and the log reach cancellation points, and nothing here unwinds.
  void lock() {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&mutex_);
    cancel_state_ = state;
  }
  bool try_lock() {
    if (pthread_mutex_trylock(&mutex_) != 0) return false;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    return true;
  }
  void unlock() {
    const int state = cancel_state_;
    pthread_mutex_unlock(&mutex_);
    pthread_setcancelstate(state, nullptr);
  }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  int cancel_state_ = PTHREAD_CANCEL_ENABLE;
};

// Acts as a full memory fence in every thread of the process.
void fence_all_threads();

}  // namespace mana::kernel
