// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Two programs send any rdma_cm commands at all. The connection of a third must hear nothing of it,
// a channel must be readable exactly while events wait, and no identifier may be left behind.
#include <cerrno>

#include "tests/fuzz/kernel_input.h"
#include "tests/kernel/cm_channel.h"

namespace mana::test {
namespace {

constexpr uint32_t kBystanderIds = 3;

const char* take_address(Input& input) {
  return input.pick({"127.0.0.1", "0.0.0.0", "::1", "::", "127.0.0.2", "192.0.2.1"});
}

rdma_ucm_conn_param take_offer(Input& input) {
  rdma_ucm_conn_param parameters = offer(take_field(input));
  parameters.private_data_len = input.around<uint8_t>(0);
  parameters.responder_resources = input.take<uint8_t>();
  return parameters;
}

// For the commands that are built from a few numbers, and put their response at address 0.
template <class Request>
void send_request(CmChannel& channel, uint32_t code, const Request& request) {
  channel.send(code, to_bytes(request), 512);
}

void read_event(const Computer& computer, CmChannel& channel) {
  const bool readable = computer.readable.contains(channel.file);
  const int error = channel.send(RDMA_USER_CM_CMD_GET_EVENT, Bytes(8), 512);
  require(error == EBADF || error == (readable ? 0 : EAGAIN), "poll and GET_EVENT disagree");
}

void step(Input& input, Computer& computer, CmChannel& channel) {
  const uint32_t id = input.below(12);
  const uint16_t port = input.pick<uint16_t>({7001, 7002, 0});
  switch (input.below(18)) {
    case 0: {
      const uint16_t space = input.pick<uint16_t>({RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB});
      return send_request(
          channel, RDMA_USER_CM_CMD_CREATE_ID,
          rdma_ucm_create_id{input.around<uint64_t>(1), 0, space, input.take<uint8_t>()});
    }
    case 1:
      return send_request(channel, RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{0, id});
    case 2:
      return void(channel.bind(id, take_address(input), port));
    case 3:
      return void(channel.listen(id));
    case 4:
      return void(channel.resolve(id, take_address(input), port));
    case 5:
      return send_request(channel, RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{id});
    case 6:
      return void(channel.connect(id, take_offer(input)));
    case 7:
      return void(channel.accept(id, input.one_in(2) ? take_offer(input) : rdma_ucm_conn_param{}));
    case 8:
      return send_request(channel, RDMA_USER_CM_CMD_REJECT,
                          rdma_ucm_reject{id, input.take<uint8_t>()});
    case 9:
      return void(channel.disconnect(id));
    case 10:
      return send_request(channel, RDMA_USER_CM_CMD_MIGRATE_ID,
                          rdma_ucm_migrate_id{0, id, input.below(6)});
    case 11: {
      const uint32_t name = input.below(5);
      return void(channel.set_option(id, name, take_fields(input, input.pick({1, 4}))));
    }
    case 12: {
      const uint32_t code = input.pick(
          {RDMA_USER_CM_CMD_QUERY, RDMA_USER_CM_CMD_QUERY_ROUTE, RDMA_USER_CM_CMD_INIT_QP_ATTR});
      return send_request(channel, code, rdma_ucm_query{0, id, input.below(8)});
    }
    case 13:
      return send_request(channel, RDMA_USER_CM_CMD_NOTIFY, rdma_ucm_notify{id, input.below(6)});
    case 14: {
      const uint32_t code = input.below(26);
      const Bytes request = take_fields(input, input.below(300));
      return void(channel.send(code, request, input.below(600)));
    }
    case 15:
      return input.one_in(4) ? channel.program.close(channel.file)
                             : disturb(input, computer.kernel);
    default:
      read_event(computer, channel);
  }
}

// Leaves the three identifiers of a listener and a connection to it.
void connect_to_itself(CmChannel& channel, uint16_t port) {
  channel.listener("127.0.0.1", port);
  const uint32_t client = channel.routed("127.0.0.1", port);
  channel.connect(client, offer(1));
  channel.accept(channel.next_event().id, offer(2));
  channel.accept(client);
  channel.take_events();
}

}  // namespace

void fuzz(Input& input) {
  Computer computer({.profile = sim::Profile::kProposed, .trace = input.one_in(4)});
  Program bystander(computer);
  CmChannel undisturbed(bystander);
  connect_to_itself(undisturbed, 7000);
  {
    Program first(computer);
    Program second(computer);
    std::array channels{CmChannel(first), CmChannel(first), CmChannel(second)};
    const uint16_t space = input.one_in(4) ? RDMA_PS_UDP : RDMA_PS_TCP;
    channels[0].listener("::", 7001, space);
    channels[2].connect(channels[2].routed("127.0.0.1", 7001, space), offer(1));
    while (!input.empty()) step(input, computer, channels[input.below(channels.size())]);
  }

  // Its listener has a port that the others may ask for too, if only by chance.
  for (const uint32_t event : undisturbed.take_events()) {
    require(event == kDeviceRemoval || event == kAddrChange || event == kConnectRequest,
            "another program's connection was disturbed");
  }
  const auto ids = computer.kernel.status().cm_ids;
  require(std::ranges::count(ids, bystander.pid(), &sim::CmIdStatus::pid) == std::ssize(ids) &&
              ids.size() >= kBystanderIds,
          "identifiers were left or lost");
  require(computer.readable.count(undisturbed.file) == 0, "an empty channel is readable");
}

}  // namespace mana::test
