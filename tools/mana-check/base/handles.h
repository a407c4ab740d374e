// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Owning pointers to verbs objects, and the checks that turn a failed call into an exception.
#pragma once

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <cerrno>
#include <memory>
#include <span>
#include <system_error>

namespace mana::check {

inline void succeed(int error, const char* what) {
  if (error) throw std::system_error(error < 0 ? errno : error, std::generic_category(), what);
}

template <class T>
T* created(T* object, const char* what) {
  if (!object) succeed(errno ? errno : EINVAL, what);
  return object;
}

template <auto Destroy>
struct Destroyer {
  template <class T>
  void operator()(T* object) const {
    Destroy(object);
  }
};

template <class T, auto Destroy>
using Owned = std::unique_ptr<T, Destroyer<Destroy>>;

using DeviceList = Owned<ibv_device*, ibv_free_device_list>;
using Context = Owned<ibv_context, ibv_close_device>;
using Pd = Owned<ibv_pd, ibv_dealloc_pd>;
using Mr = Owned<ibv_mr, ibv_dereg_mr>;
using Channel = Owned<ibv_comp_channel, ibv_destroy_comp_channel>;
using Cq = Owned<ibv_cq, ibv_destroy_cq>;
using Srq = Owned<ibv_srq, ibv_destroy_srq>;
using Qp = Owned<ibv_qp, ibv_destroy_qp>;

class Pages {
 public:
  explicit Pages(size_t size)
      : start_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        size_(size) {
    if (start_ == MAP_FAILED) succeed(errno, "mmap");
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(start_, size_); }

  std::span<uint8_t> bytes() const { return {static_cast<uint8_t*>(start_), size_}; }

 private:
  void* start_;
  size_t size_;
};

}  // namespace mana::check
