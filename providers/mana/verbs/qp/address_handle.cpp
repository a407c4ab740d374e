// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/address_handle.h"

#include <algorithm>

#include "providers/mana/kernel/commands.h"
#include "providers/mana/soft/datagram_queues.h"
#include "providers/mana/verbs/memory/pd.h"

namespace mana {
namespace {

struct Ah : datagram::Destination {
  explicit Ah(ibv_pd* owner) : Destination{}, domain(&Pd::of(owner)) {}

  Use<Pd> domain;
};

gdma::AddressVector vector_of(const ibv_gid& source, const ibv_global_route& route,
                              std::span<const uint8_t, 6> dest_mac) {
  using namespace gdma::address_flags;
  const bool ipv4 = datagram::is_ipv4(source);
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

// A kernel that has address handles makes these checks itself.
int check_route(ibv_context* context, const datagram::Route& route) {
  const ibv_gid& to = route.destination;
  const bool ipv4 = datagram::is_ipv4(to);
  if (ipv4 != datagram::is_ipv4(route.source) ||
      (to.global.subnet_prefix | to.global.interface_id) == 0) {
    return refuse(context, EINVAL, "the destination GID is empty, or of another IP version");
  }
  const bool multicast = ipv4 ? to.raw[12] >> 4 == 0xe : to.raw[0] == 0xff;
  return multicast ? refuse(context, EOPNOTSUPP, "UD has no multicast") : 0;
}

}  // namespace

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  ibv_context* context = pd->context;
  const auto open = [&](Ah& ah) {
    const bool in_kernel = Context::of(context).abilities().ud;
    if (!in_kernel && !Context::of(context).soft_verbs()) {
      return refuse(context, EOPNOTSUPP, "this kernel keeps address handles to itself");
    }
    if (!attr->is_global) return refuse(context, EINVAL, "RoCE needs a global route");
    ibv_gid_entry source;
    if (const int error =
            ibv_query_gid_ex(context, attr->port_num, attr->grh.sgid_index, &source, 0)) {
      return checked(context, error, "find the route's source GID");
    }
    ah.route = {source.gid, attr->grh.dgid, source.ndev_ifindex, attr->grh.traffic_class};
    if (!in_kernel) return check_route(context, ah.route);
    uapi::proposed::AhResponse response{};
    const int error = kernel::create_ah(*pd, ah, *attr, response);
    ah.vector = vector_of(source.gid, attr->grh, response.dest_mac);
    return checked(context, error, "resolve the address");
  };
  return create<Ah>(context, open, pd);
}

int destroy_ah(ibv_ah* ah) {
  const int error = Context::of(ah->context).abilities().ud ? ibv_cmd_destroy_ah(ah) : 0;
  return dispose_unless(checked(ah->context, error, "destroy the address handle"),
                        static_cast<Ah&>(*ah));
}

}  // namespace mana
