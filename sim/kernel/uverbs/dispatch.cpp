// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Takes a command apart, checks its framing as ib_uverbs does, and finds its handler.
#include "sim/kernel/uverbs/command.h"
#include "uapi/mana_abi.h"

namespace mana::sim::kernel {
namespace {

constexpr const CommandTable* kTables[] = {
    &kDeviceCommands,   &kPdCommands,      &kMemoryCommands,   &kCqCommands,  &kQpCommands,
    &kModifyQpCommands, &kAddressCommands, &kEthernetCommands, &kFmrCommands,
};

bool offers(const UverbsFile& file, Availability available) {
  return !available || file.driver.machine.features.*available;
}

Payload make_payload(Call& call, const UverbsFile& file, std::vector<std::byte> request,
                     UserRange response) {
  return {call, file.driver.machine.features.robust_payloads, std::move(request), response};
}

const WriteSpec& find_write(Call& call, const UverbsFile& file, uint64_t code) {
  for (const CommandTable* table : kTables) {
    for (const WriteSpec& spec : table->writes) {
      if (spec.code != code) continue;
      call.trace.name = spec.name;
      if (offers(file, spec.available)) return spec;
    }
  }
  refuse(EOPNOTSUPP, "this kernel lacks write command {:#x}", code);
}

void execute(const WriteSpec& spec, const WriteCommand& command) {
  if (command.core.size() < spec.request_bytes ||
      command.response.size_bytes < spec.response_bytes) {
    refuse(ENOSPC, "the command or its response is too short");
  }
  if (spec.payload != DriverPayload::kUsed) command.payload.ignore();
  spec.run(command);
}

// The driver's parts are whatever follows the core's structures.
WriteCommand split_original(Call& call, UverbsFile& file, const WriteSpec& spec,
                            const ib_uverbs_cmd_hdr& header, UserRange body) {
  const size_t response_bytes = header.out_words * size_t{4};
  if (header.in_words * size_t{4} != sizeof(header) + body.size_bytes) {
    refuse(EINVAL, "the header disagrees with the size of the write");
  }
  if (body.size_bytes < spec.request_bytes || response_bytes < spec.response_bytes) {
    refuse(ENOSPC, "the command or its response is too short");
  }
  std::vector<std::byte> core = call.read(body);
  std::vector<std::byte> private_part(core.begin() + spec.request_bytes, core.end());
  core.resize(spec.request_bytes);

  UserRange response;
  UserRange private_response;
  if (spec.response_bytes) {
    response = {parse_prefix<uint64_t>(core), spec.response_bytes};
    private_response = {response.address + spec.response_bytes,
                        response_bytes - spec.response_bytes};
  }
  return {{call, file, make_payload(call, file, std::move(private_part), private_response)},
          std::move(core),
          response};
}

// A second header gives the size of each part.
WriteCommand split_extended(Call& call, UverbsFile& file, const ib_uverbs_cmd_hdr& header,
                            UserRange body) {
  constexpr size_t kWordBytes = 8;
  if (body.size_bytes < sizeof(ib_uverbs_ex_cmd_hdr)) refuse(EINVAL, "no extended header");
  const auto more = call.read<ib_uverbs_ex_cmd_hdr>(body.address);
  const UserRange core{body.address + sizeof(more), header.in_words * kWordBytes};
  const UserRange private_part{core.address + core.size_bytes, more.provider_in_words * kWordBytes};
  const UserRange response{more.response, header.out_words * kWordBytes};
  const UserRange private_response{response.address + response.size_bytes,
                                   more.provider_out_words * kWordBytes};
  const bool wants_response = response.size_bytes + private_response.size_bytes > 0;
  if (sizeof(more) + core.size_bytes + private_part.size_bytes != body.size_bytes ||
      more.cmd_hdr_reserved || wants_response != (more.response != 0)) {
    refuse(EINVAL, "the headers disagree with each other or with the size of the write");
  }
  return {{call, file, make_payload(call, file, call.read(private_part), private_response)},
          call.read(core),
          response};
}

void invoke_write(const Method& method) {
  const Attributes& attributes = method.attributes;
  const WriteSpec& spec =
      find_write(method.call, method.file, attributes.value<uint64_t>(UVERBS_ATTR_WRITE_CMD));
  WriteCommand command{method};
  if (attributes.has(UVERBS_ATTR_CORE_IN)) command.core = attributes.bytes(UVERBS_ATTR_CORE_IN);
  if (attributes.has(UVERBS_ATTR_CORE_OUT))
    command.response = attributes.output(UVERBS_ATTR_CORE_OUT);
  execute(spec, command);
}

const MethodSpec& find_method(Call& call, const UverbsFile& file,
                              const ib_uverbs_ioctl_hdr& header) {
  static constexpr MethodSpec kInvokeWrite{UVERBS_OBJECT_DEVICE,  UVERBS_METHOD_INVOKE_WRITE,
                                           "invoke_write",        invoke_write,
                                           UVERBS_ATTR_WRITE_CMD, DriverPayload::kUsed};
  const auto matches = [&](const MethodSpec& spec) {
    if (spec.object != header.object_id || spec.method != header.method_id) return false;
    call.trace.name = spec.name;
    return offers(file, spec.available);
  };
  if (matches(kInvokeWrite)) return kInvokeWrite;
  for (const CommandTable* table : kTables) {
    const auto found = std::ranges::find_if(table->methods, matches);
    if (found != table->methods.end()) return *found;
  }
  refuse(EPROTONOSUPPORT, "this kernel lacks method {:#x} of object {:#x}", header.method_id,
         header.object_id);
}

bool knows(const MethodSpec& spec, uint16_t id) {
  if (spec.payload != DriverPayload::kNone &&
      (id == UVERBS_ATTR_UHW_IN || id == UVERBS_ATTR_UHW_OUT)) {
    return true;
  }
  return id >= (spec.last_attribute & UVERBS_ID_NS_MASK) && id <= spec.last_attribute;
}

// An unknown attribute is ignored unless the sender marked it as mandatory.
void check_attributes(const MethodSpec& spec, std::span<const ib_uverbs_attr> list) {
  for (auto attribute = list.begin(); attribute != list.end(); ++attribute) {
    const uint16_t id = attribute->attr_id;
    if (!knows(spec, id)) {
      if (!(attribute->flags & UVERBS_ATTR_F_MANDATORY)) continue;
      refuse(EPROTONOSUPPORT, "attribute {:#x} is unknown", id);
    }
    if (attribute->attr_data.reserved ||
        std::ranges::count(list.begin(), attribute, id, &ib_uverbs_attr::attr_id)) {
      refuse(EINVAL, "attribute {:#x} is malformed or repeated", id);
    }
  }
}

}  // namespace

Context& Command::context() const {
  if (!file.context) refuse(EINVAL, "the file has no context yet");
  return *file.context;
}

void run_write(Call& call, UverbsFile& file, UserRange data) {
  if (data.size_bytes < sizeof(ib_uverbs_cmd_hdr)) refuse(EINVAL, "no command header");
  const auto header = call.read<ib_uverbs_cmd_hdr>(data.address);
  if (header.command & ~extended(IB_USER_VERBS_CMD_COMMAND_MASK)) {
    refuse(EINVAL, "command {:#x} has unknown flags", header.command);
  }
  const WriteSpec& spec = find_write(call, file, header.command);
  const UserRange body{data.address + sizeof(header), data.size_bytes - sizeof(header)};
  execute(spec, header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED
                    ? split_extended(call, file, header, body)
                    : split_original(call, file, spec, header, body));
}

void run_method(Call& call, UverbsFile& file, uint64_t header_address) {
  const auto header = call.read<ib_uverbs_ioctl_hdr>(header_address);
  if (header.length > kPageBytes ||
      header.length != sizeof(header) + header.num_attrs * sizeof(ib_uverbs_attr)) {
    refuse(EINVAL, "{} bytes do not hold {} attributes", header.length, header.num_attrs);
  }
  if (header.reserved1 || header.reserved2) refuse(EPROTONOSUPPORT, "reserved fields are set");
  if (header.driver_id != uapi::kDriverId)
    refuse(EINVAL, "driver {} is not mana", header.driver_id);
  const MethodSpec& spec = find_method(call, file, header);

  const uint64_t list_address = header_address + sizeof(header);
  std::vector<ib_uverbs_attr> list(header.num_attrs);
  call.read(list_address, std::as_writable_bytes(std::span(list)));
  check_attributes(spec, list);
  Attributes attributes(call, list_address, std::move(list));

  std::vector<std::byte> request;
  UserRange response;
  if (spec.payload != DriverPayload::kNone) {
    if (attributes.has(UVERBS_ATTR_UHW_IN)) request = attributes.bytes(UVERBS_ATTR_UHW_IN);
    if (attributes.has(UVERBS_ATTR_UHW_OUT)) response = attributes.output(UVERBS_ATTR_UHW_OUT);
  }
  const Method method{{call, file, make_payload(call, file, std::move(request), response)},
                      std::move(attributes)};
  if (spec.payload == DriverPayload::kIgnored) method.payload.ignore();
  spec.run(method);
}

}  // namespace mana::sim::kernel
