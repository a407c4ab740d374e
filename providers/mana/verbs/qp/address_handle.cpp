// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/address_handle.h"

#include <netinet/in.h>

#include <algorithm>

#include "providers/mana/datapath/post/operands.h"
#include "providers/mana/kernel/commands.h"
#include "providers/mana/verbs/memory/pd.h"

namespace mana {
namespace {

struct Ah : AddressHandle {
  explicit Ah(ibv_pd* owner) : AddressHandle{}, domain(&Pd::of(owner)) {}

  Use<Pd> domain;
};

bool is_ipv4(const ibv_gid& gid) {
  in6_addr address;
  std::memcpy(&address, gid.raw, sizeof address);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

gdma::AddressVector vector_of(const ibv_gid& source, const ibv_global_route& route,
                              std::span<const uint8_t, 6> dest_mac) {
  using namespace gdma::address_flags;
  const bool ipv4 = is_ipv4(source);
  gdma::AddressVector vector{.udp_src_port = ibv_flow_label_to_udp_sport(route.flow_label),
                             .flags = HopLimit::put(route.hop_limit) |
                                      Dscp::put(route.traffic_class >> 2) | IsIpv6::put(!ipv4)};
  const size_t start = ipv4 ? 12 : 0;
  std::ranges::reverse_copy(std::span(route.dgid.raw).subspan(start), vector.dest_ip + start);
  std::ranges::reverse_copy(std::span(source.raw).subspan(start), vector.src_ip + start);
  if (ipv4) vector.dest_ip[10] = vector.dest_ip[11] = 0xff;
  std::ranges::reverse_copy(dest_mac, vector.dest_mac);
  return vector;
}

}  // namespace

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  ibv_context* context = pd->context;
  const auto open = [&](Ah& ah) {
    if (!Context::of(context).abilities().ud) {
      return refuse(context, EOPNOTSUPP, "this kernel keeps address handles to itself");
    }
    if (!attr->is_global) return refuse(context, EINVAL, "RoCE needs a global route");
    ibv_gid_entry source;
    if (const int error =
            ibv_query_gid_ex(context, attr->port_num, attr->grh.sgid_index, &source, 0)) {
      return checked(context, error, "find the route's source GID");
    }
    uapi::proposed::AhResponse response{};
    const int error = kernel::create_ah(*pd, ah, *attr, response);
    ah.vector = vector_of(source.gid, attr->grh, response.dest_mac);
    return checked(context, error, "resolve the address");
  };
  return create<Ah>(context, open, pd);
}

int destroy_ah(ibv_ah* ah) {
  return dispose_unless(checked(ah->context, ibv_cmd_destroy_ah(ah), "destroy the address handle"),
                        static_cast<Ah&>(*ah));
}

}  // namespace mana
