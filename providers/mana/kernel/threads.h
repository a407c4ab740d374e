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
class PlainMutex {
 public:
  PlainMutex() = default;
  PlainMutex(const PlainMutex&) = delete;
  PlainMutex& operator=(const PlainMutex&) = delete;
  ~PlainMutex() { pthread_mutex_destroy(&mutex_); }

  void lock() { pthread_mutex_lock(&mutex_); }
  bool try_lock() { return pthread_mutex_trylock(&mutex_) == 0; }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

// Its holder cannot be cancelled, since commands and the log reach cancellation points. A thread
// that holds several must therefore release them in reverse order.
class Mutex {
 public:
  void lock() {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    mutex_.lock();
    cancel_state_ = state;
  }
  bool try_lock() {
    if (!mutex_.try_lock()) return false;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    return true;
  }
  void unlock() {
    const int state = cancel_state_;
    mutex_.unlock();
    pthread_setcancelstate(state, nullptr);
  }

 private:
  PlainMutex mutex_;
  int cancel_state_ = PTHREAD_CANCEL_ENABLE;
};

// Acts as a full memory fence in every thread of the process.
void fence_all_threads();

}  // namespace mana::kernel
