// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace mana::sim {

// A contiguous queue that costs nothing while unused and stops allocating once it has grown.
// Adding or removing moves the elements.
template <class T>
class Fifo {
 public:
  bool empty() const { return size() == 0; }
  size_t size() const { return items_.size() - head_; }
  T& operator[](size_t index) { return items_[head_ + index]; }
  const T& operator[](size_t index) const { return items_[head_ + index]; }
  T& front() { return (*this)[0]; }
  T& back() { return items_.back(); }
  std::span<const T> items() const { return std::span(items_).subspan(head_); }

  void push(const T& item) { items_.push_back(item); }
  void pop(size_t count = 1) {
    head_ += count;
    if (head_ < size()) return;
    items_.erase(items_.begin(), items_.begin() + static_cast<ptrdiff_t>(head_));
    head_ = 0;
  }

 private:
  std::vector<T> items_;
  size_t head_ = 0;
};

}  // namespace mana::sim
