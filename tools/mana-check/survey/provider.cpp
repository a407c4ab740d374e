// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/survey/provider.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>

#include "providers/mana/soft/datagram_format.h"

namespace mana::check {
namespace {

std::string library_holding(const void* address) {
  Dl_info found{};
  char path[PATH_MAX];
  return dladdr(address, &found) && realpath(found.dli_fname, path) ? path : "unknown";
}

template <class Function>
void look_up(Function& function, void* library, const char* name, const char* version) {
  function = reinterpret_cast<Function>(dlvsym(library, name, version));
}

}  // namespace

Provider::Provider(const ibv_context& context)
    : path_(library_holding(reinterpret_cast<void*>(context.ops.poll_cq))) {
  void* library = dlopen(path_.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (!library) return;
  look_up(alloc_pd, library, "manadv_alloc_pd", "MANA_1.1");
  look_up(query_fmr, library, "manadv_query_fmr", "MANA_FMR_1.0");
  look_up(alloc_fmr_pd, library, "manadv_alloc_fmr_pd", "MANA_FMR_1.0");
  look_up(alloc_fmr, library, "manadv_alloc_fmr", "MANA_FMR_1.0");
  look_up(map_fmr, library, "manadv_map_fmr", "MANA_FMR_1.0");
  dlclose(library);  // libibverbs never unloads it
}

bool Provider::is_ud_over_udp(const ibv_qp& qp) const {
  return is_libmana() &&
         datagram::qp_number::Kind::get(qp.qp_num) == datagram::qp_number::kSoftware;
}

std::string libibverbs_path() {
  return library_holding(ibv_port_state_str(IBV_PORT_ACTIVE));
}

}  // namespace mana::check
