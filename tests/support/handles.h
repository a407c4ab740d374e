// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Owning pointers to verbs objects, and the checks that turn a failed set-up into an exception.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <memory>

namespace mana::test {

// Throws std::system_error unless `error` is 0.
void check(int error, const char* what);

template <class T>
T* checked(T* created, const char* what) {
  if (!created) check(errno ? errno : EINVAL, what);
  return created;
}

// A destructor cannot throw, so this ends the program: a refused destroy is a leak.
void check_destroyed(int error);

template <auto Destroy>
struct Destroyer {
  template <class T>
  void operator()(T* object) const {
    check_destroyed(Destroy(object));
  }
};

template <class T, auto Destroy>
using Owned = std::unique_ptr<T, Destroyer<Destroy>>;

using Context = Owned<ibv_context, ibv_close_device>;
using Pd = Owned<ibv_pd, ibv_dealloc_pd>;
using Mr = Owned<ibv_mr, ibv_dereg_mr>;
using Channel = Owned<ibv_comp_channel, ibv_destroy_comp_channel>;
using CqHandle = Owned<ibv_cq, ibv_destroy_cq>;
using QpHandle = Owned<ibv_qp, ibv_destroy_qp>;

}  // namespace mana::test
