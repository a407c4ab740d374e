// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// rdma_cm: addresses and ports, calls out of turn, and connections that succeed and fail.
#include <arpa/inet.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <string>

#include "tests/guest/probe/probe.h"

namespace mana::test {
namespace {

constexpr uint16_t kPort = 7471;
constexpr int kResolveMs = 60'000;

struct SocketAddress {
  SocketAddress(in_addr address, uint16_t port) : value{AF_INET, htons(port), address} {}
  SocketAddress(const char* address, uint16_t port)
      : SocketAddress(in_addr{inet_addr(address)}, port) {}
  operator sockaddr*() { return reinterpret_cast<sockaddr*>(&value); }

  sockaddr_in value;
};

// An identifier with a channel of its own.
class Id {
 public:
  explicit Id(std::string name) : name_(std::move(name)) {
    if (rdma_create_id(channel_, &id_, nullptr, RDMA_PS_TCP)) check(errno, "rdma_create_id");
  }
  // Takes the listener's next request.
  Id(std::string name, const Id& listener) : name_(std::move(name)), id_(listener.show_event()) {
    if (rdma_migrate_id(id_, channel_)) check(errno, "rdma_migrate_id");
  }
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id() {
    if (id_->qp) rdma_destroy_qp(id_);
    rdma_destroy_id(id_);
    rdma_destroy_event_channel(channel_);
  }

  operator rdma_cm_id*() const { return id_; }
  rdma_cm_id* operator->() const { return id_; }

  void show_call(const char* what, int result) const { test::show_call(label(what), result); }

  // Waits for the next event, and returns the identifier that it names.
  rdma_cm_id* show_event() const {
    pollfd readable{channel_->fd, POLLIN};
    rdma_cm_event* event = nullptr;
    if (poll(&readable, 1, kResolveMs) != 1) check(ETIMEDOUT, label("event").c_str());
    if (rdma_get_cm_event(channel_, &event)) check(errno, "rdma_get_cm_event");
    const rdma_conn_param& seen = event->param.conn;
    show(label("event"),
         fmt::format("{} status={} data={}:'{}' responder={} initiator={} flow={} retries={},{}",
                     rdma_event_str(event->event), event->status, seen.private_data_len,
                     seen.private_data ? static_cast<const char*>(seen.private_data) : "",
                     seen.responder_resources, seen.initiator_depth, seen.flow_control,
                     seen.retry_count, seen.rnr_retry_count));
    rdma_cm_id* named = event->id;
    rdma_ack_cm_event(event);
    return named;
  }

  void resolve(SocketAddress peer) const {
    show_call("resolve address", rdma_resolve_addr(id_, nullptr, peer, kResolveMs));
    show_event();
    show_call("resolve route", rdma_resolve_route(id_, kResolveMs));
    show_event();
  }

  void create_qp() const {
    ibv_qp_init_attr attr{.cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC};
    show_call("create QP", rdma_create_qp(id_, nullptr, &attr));
  }

  void show_qp_attributes(const char* when) const {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR}) {
      ibv_qp_attr attr{.qp_state = state};
      int mask = 0;
      const std::string what = label(fmt::format("attributes for state {} {}", +state, when));
      if (rdma_init_qp_attr(id_, &attr, &mask)) {
        show_error(what, errno);
        continue;
      }
      show(what, fmt::format("mask={:#x} access={:#x} mtu={} reads={},{} rnr={},{} retries={} "
                             "timeout={} hops={} class={} rate={}",
                             mask, attr.qp_access_flags, +attr.path_mtu, attr.max_rd_atomic,
                             attr.max_dest_rd_atomic, attr.min_rnr_timer, attr.rnr_retry,
                             attr.retry_cnt, attr.timeout, attr.ah_attr.grh.hop_limit,
                             attr.ah_attr.grh.traffic_class, attr.ah_attr.static_rate));
    }
  }

  void show_path() const {
    show(label("paths"), id_->route.num_paths);
    const ibv_sa_path_rec& path = *id_->route.path_rec;
    SHOW_FIELD(name_, path, mtu);
    SHOW_FIELD(name_, path, rate);
    SHOW_FIELD(name_, path, packet_life_time);
    SHOW_FIELD(name_, path, hop_limit);
    SHOW_FIELD(name_, path, pkey);
    SHOW_FIELD(name_, path, reversible);
    SHOW_FIELD(name_, path, numb_path);
  }

 private:
  std::string label(std::string_view what) const { return fmt::format("{} {}", name_, what); }

  std::string name_;
  rdma_event_channel* channel_ = checked(rdma_create_event_channel(), "rdma_create_event_channel");
  rdma_cm_id* id_ = nullptr;
};

rdma_conn_param offer(std::string_view data) {
  return {.private_data = data.data(),
          .private_data_len = static_cast<uint8_t>(data.size()),
          .responder_resources = 3,
          .initiator_depth = 2,
          .flow_control = 1,
          .retry_count = 9,
          .rnr_retry_count = 5};
}

void probe_idle_ids(const Home& home) {
  const Id id("idle");
  rdma_conn_param parameters = offer("");
  int value = 1;
  id.show_call("reject", rdma_reject(id, nullptr, 0));
  id.show_call("notify", rdma_notify(id, IBV_EVENT_COMM_EST));
  id.show_call("unknown option", rdma_set_option(id, RDMA_OPTION_ID, 99, &value, sizeof value));
  id.show_call("unknown level", rdma_set_option(id, 99, 0, &value, sizeof value));
  id.show_call("long option", rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &value, 4));
  id.show_qp_attributes("unbound");
  id.show_call("bind abroad", rdma_bind_addr(id, SocketAddress("198.51.100.1", 0)));
  id.show_call("bind", rdma_bind_addr(id, SocketAddress(home.address, kPort)));
  show("idle device", id->verbs->device->name);
  id.show_call("bind again", rdma_bind_addr(id, SocketAddress(home.address, 0)));
  id.show_call("resolve route", rdma_resolve_route(id, kResolveMs));
  id.show_call("connect", rdma_connect(id, &parameters));
  id.show_call("accept", rdma_accept(id, &parameters));
  id.show_call("disconnect", rdma_disconnect(id));
  id.show_call("late reuse",
               rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &value, sizeof value));
  id.show_qp_attributes("bound");

  const Id rival("rival");
  rival.show_call("bind", rdma_bind_addr(rival, SocketAddress(home.address, kPort)));
  rival.show_call("bind to any", rdma_bind_addr(rival, SocketAddress("0.0.0.0", kPort)));
  rival.show_call("listen unbound", rdma_listen(rival, 1));
  rival.show_call("listen again", rdma_listen(rival, 1));

  const Id lost("lost");
  SocketAddress neighbour(in_addr{home.address.s_addr ^ htonl(77)}, kPort);
  lost.show_call("resolve", rdma_resolve_addr(lost, nullptr, neighbour, 500));
  lost.show_event();
}

// A client that has sent its request.
struct Caller : Id {
  Caller(const char* name, SocketAddress peer) : Id(name) {
    resolve(peer);
    create_qp();
    rdma_conn_param parameters = offer(name);
    show_call("connect", rdma_connect(*this, &parameters));
  }
};

void probe_connection(const Id& listener, SocketAddress address) {
  const Caller client("client", address);
  client.show_path();
  const Id server("server", listener);
  server.show_path();
  server.show_qp_attributes("requested");
  server.create_qp();
  rdma_conn_param parameters = offer("welcome");
  server.show_call("accept", rdma_accept(server, &parameters));
  client.show_event();
  server.show_event();
  client.show_qp_attributes("connected");
  server.show_qp_attributes("connected");
  server.show_call("notify", rdma_notify(server, IBV_EVENT_COMM_EST));
  server.show_call("late reject", rdma_reject(server, nullptr, 0));

  client.show_call("disconnect", rdma_disconnect(client));
  server.show_event();
  server.show_call("disconnect", rdma_disconnect(server));
  client.show_event();
  client.show_call("disconnect again", rdma_disconnect(client));
  client.show_event();
  server.show_event();
}

void probe_refusals(const Id& listener, SocketAddress address) {
  const Caller rejected("rejected", address);
  const Id judge("judge", listener);
  judge.show_call("reject at length", rdma_reject(judge, std::string(149, 'x').data(), 149));
  judge.show_call("reject", rdma_reject(judge, "no", 2));
  rejected.show_event();

  const Caller dropped("dropped", address);
  { const Id unanswered("unanswered", listener); }
  dropped.show_event();

  const Id talkative("talkative");
  talkative.resolve(address);
  talkative.create_qp();
  const std::string too_much(57, 'x');
  rdma_conn_param parameters = offer(too_much);
  talkative.show_call("connect", rdma_connect(talkative, &parameters));

  const Caller unheard("unheard", {address.value.sin_addr, kPort + 1});
  unheard.show_event();
}

}  // namespace

void probe_cm(const Home& home) {
  probe_idle_ids(home);
  SocketAddress address(home.address, kPort);
  const Id listener("listener");
  listener.show_call("bind", rdma_bind_addr(listener, address));
  listener.show_call("listen", rdma_listen(listener, 4));
  probe_connection(listener, address);
  probe_refusals(listener, address);
}

}  // namespace mana::test
