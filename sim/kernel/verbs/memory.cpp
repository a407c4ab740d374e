// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Memory regions over a program's memory, a dma-buf or device memory, and memory windows.
#include "sim/kernel/verbs/memory.h"

#include <infiniband/verbs.h>

#include "sim/kernel/uverbs/command.h"

namespace mana::sim::kernel {

void take_key(Call& call, Context& context, Keyed& object, const Reply<uint32_t>& key) {
  object.key = granted(key);
  object.firmware = Undo([&context, own = object.key] { (void)context.adapter.destroy_key(own); });
  call.note("key={:#x}", object.key);
}

namespace {

constexpr uint32_t kFlushAccess = 3 << 8;
constexpr uint32_t kDefinedAccess = ((1 << 10) - 1) | IB_UVERBS_ACCESS_OPTIONAL_RANGE;
constexpr uint32_t kWritingAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                    IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;

// Linux 6.17's method for every kind of MR, which distributions' headers lack.
constexpr uint16_t kRegMrMethod = 5;
enum RegMrAttribute : uint16_t {
  kRegMrHandle,
  kRegMrPd,
  kRegMrDmaHandle,
  kRegMrIova,
  kRegMrAddress,
  kRegMrLength,
  kRegMrAccess,
  kRegMrDescriptor,
  kRegMrOffset,
  kRegMrLkey,
  kRegMrRkey,
};

struct Registration {
  uint64_t pd_handle;
  uint64_t start;  // an address, or an offset into a dma-buf or device memory
  uint64_t size_bytes;
  uint64_t iova;
  uint32_t access;
};

// The core's checks, and then the driver's, whose errno depends on the verb.
void check_access(const Context& context, uint32_t access, int driver_error) {
  if (access & ~kDefinedAccess) refuse(EINVAL, "access {:#x} has undefined flags", access);
  if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
      !(access & IBV_ACCESS_LOCAL_WRITE)) {
    refuse(EINVAL, "remote writing needs local writing");
  }
  if (access & (IBV_ACCESS_ON_DEMAND | kFlushAccess)) {
    refuse(EOPNOTSUPP, "the device has neither paging on demand nor flushing");
  }
  uint32_t known = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  known |= IB_UVERBS_ACCESS_OPTIONAL_RANGE;
  if (context.features.zero_based_mr) known |= IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_ZERO_BASED;
  if (context.features.memory_windows) known |= IBV_ACCESS_MW_BIND;
  if (access & ~known) refuse(driver_error, "this kernel lacks access {:#x}", access & ~known);
}

std::shared_ptr<Mr> begin_mr(const Command& command, const Registration& request, int flag_error) {
  command.call.note("start={:#x} length={} iova={:#x} access={:#x}", request.start,
                    request.size_bytes, request.iova, request.access);
  check_access(command.context(), request.access, flag_error);
  auto mr = std::make_shared<Mr>();
  mr->pd = command.context().get<Pd>(request.pd_handle);
  mr->iova = request.iova;
  mr->size_bytes = request.size_bytes;
  return mr;
}

void check_page_offset(const Registration& request) {
  if ((request.start ^ request.iova) % kPageBytes) {
    refuse(EINVAL, "start and iova differ in their offset within a page");
  }
}

void check_inside(const Registration& request, uint64_t size_bytes) {
  if (request.start > size_bytes || request.size_bytes > size_bytes - request.start) {
    refuse(EINVAL, "the range leaves the {} bytes that there are", size_bytes);
  }
}

std::shared_ptr<Mr> register_memory(const Command& command, const Registration& request) {
  Context& context = command.context();
  check_page_offset(request);
  auto mr = begin_mr(command, request, EINVAL);
  mr->pin = context.pin(command.call, request.start, request.size_bytes,
                        (request.access & kWritingAccess) != 0);
  mr->pinned_pages = pages_spanned(request.start, request.size_bytes);
  const uint64_t iova = request.access & IBV_ACCESS_ZERO_BASED ? 0 : request.iova;
  take_key(command.call, context, *mr,
           context.adapter.create_mr({mr->pd->number, command.call.caller.memory(), request.start,
                                      request.size_bytes, iova, request.access}));
  return mr;
}

std::shared_ptr<Mr> register_dma_buf(const Command& command, const Registration& request,
                                     int descriptor) {
  Context& context = command.context();
  if (!context.features.dma_buf) refuse(EOPNOTSUPP, "this kernel lacks dma-buf MRs");
  check_page_offset(request);
  auto mr = begin_mr(command, request, EOPNOTSUPP);
  const std::optional<DmaBuf> buffer = command.call.caller.import_dma_buf(descriptor);
  if (!buffer) refuse(EBADF, "descriptor {} is no dma-buf", descriptor);
  if (request.size_bytes == 0) refuse(EINVAL, "the range covers no page");
  check_inside(request, buffer->size_bytes);
  take_key(command.call, context, *mr,
           context.adapter.create_mr({mr->pd->number, buffer->memory, request.start,
                                      request.size_bytes, request.iova, request.access}));
  return mr;
}

// In every method the handle is the first attribute, and the remote key follows the local one.
void add_mr(const Method& method, const std::shared_ptr<Mr>& mr, uint16_t lkey_attribute) {
  method.attributes.put(lkey_attribute, mr->key);
  method.attributes.put(lkey_attribute + 1, mr->key);
  method.context().add(method.call, mr,
                       [&](uint32_t handle) { method.attributes.put_handle(0, handle); });
}

void reg_mr_by_write(const WriteCommand& command) {
  const auto request = command.request<ib_uverbs_reg_mr>();
  const auto mr = register_memory(command, {request.pd_handle, request.start, request.length,
                                            request.hca_va, request.access_flags});
  command.context().add(command.call, mr, [&](uint32_t handle) {
    command.respond(ib_uverbs_reg_mr_resp{handle, mr->key, mr->key});
  });
}

void reg_mr_by_method(const Method& method) {
  const Attributes& attributes = method.attributes;
  if (attributes.has(kRegMrDmaHandle)) refuse(EOPNOTSUPP, "the device has no DMA handles");
  const std::optional<int> descriptor = attributes.descriptor(kRegMrDescriptor);
  if (attributes.has(descriptor ? kRegMrAddress : kRegMrOffset)) {
    refuse(EINVAL, "an MR has either an address, or a descriptor and an offset");
  }
  const Registration request{attributes.handle(kRegMrPd),
                             attributes.value<uint64_t>(descriptor ? kRegMrOffset : kRegMrAddress),
                             attributes.value<uint64_t>(kRegMrLength),
                             attributes.value<uint64_t>(kRegMrIova),
                             attributes.flags(kRegMrAccess, kDefinedAccess)};
  add_mr(method,
         descriptor ? register_dma_buf(method, request, *descriptor)
                    : register_memory(method, request),
         kRegMrLkey);
}

void reg_dmabuf_mr(const Method& method) {
  const Attributes& attributes = method.attributes;
  const Registration request{
      attributes.handle(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE),
      attributes.value<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
      attributes.value<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
      attributes.value<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_IOVA),
      attributes.flags(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, kDefinedAccess)};
  add_mr(method,
         register_dma_buf(method, request, attributes.value<int>(UVERBS_ATTR_REG_DMABUF_MR_FD)),
         UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY);
}

void reg_dm_mr(const Method& method) {
  Context& context = method.context();
  const Attributes& attributes = method.attributes;
  const Registration request{attributes.handle(UVERBS_ATTR_REG_DM_MR_PD_HANDLE),
                             attributes.value<uint64_t>(UVERBS_ATTR_REG_DM_MR_OFFSET),
                             attributes.value<uint64_t>(UVERBS_ATTR_REG_DM_MR_LENGTH), 0,
                             attributes.flags(UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, kDefinedAccess)};
  if (!(request.access & IBV_ACCESS_ZERO_BASED)) refuse(EINVAL, "it must be zero-based");
  const auto mr = begin_mr(method, request, EOPNOTSUPP);
  mr->dm = context.get<Dm>(attributes.handle(UVERBS_ATTR_REG_DM_MR_DM_HANDLE));
  check_inside(request, mr->dm->size_bytes);
  take_key(method.call, context, *mr,
           context.adapter.create_device_mr(
               {mr->pd->number, mr->dm->id, request.start, request.size_bytes, request.access}));
  add_mr(method, mr, UVERBS_ATTR_REG_DM_MR_RESP_LKEY);
}

void query_mr(const Method& method) {
  const Attributes& attributes = method.attributes;
  const auto mr = method.context().get<Mr>(attributes.handle(UVERBS_ATTR_QUERY_MR_HANDLE));
  attributes.put(UVERBS_ATTR_QUERY_MR_RESP_LKEY, mr->key);
  attributes.put(UVERBS_ATTR_QUERY_MR_RESP_RKEY, mr->key);
  attributes.put(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, mr->size_bytes);
  if (attributes.has(UVERBS_ATTR_QUERY_MR_RESP_IOVA)) {
    attributes.put(UVERBS_ATTR_QUERY_MR_RESP_IOVA, mr->iova);
  }
}

void alloc_dm(const Method& method) {
  Context& context = method.context();
  const Attributes& attributes = method.attributes;
  const auto log_alignment = attributes.value<uint32_t>(UVERBS_ATTR_ALLOC_DM_ALIGNMENT);
  auto dm = std::make_shared<Dm>();
  dm->size_bytes = attributes.value<uint64_t>(UVERBS_ATTR_ALLOC_DM_LENGTH);
  method.call.note("length={} log_alignment={}", dm->size_bytes, log_alignment);
  dm->id = granted(context.adapter.create_device_memory(
      dm->size_bytes, uint64_t{1} << std::min(log_alignment, 63u)));
  dm->firmware = Undo([&context, id = dm->id] { (void)context.adapter.destroy_device_memory(id); });
  context.add(method.call, dm,
              [&](uint32_t handle) { attributes.put_handle(UVERBS_ATTR_ALLOC_DM_HANDLE, handle); });
}

void alloc_mw(const WriteCommand& command) {
  Context& context = command.context();
  const auto request = command.request<ib_uverbs_alloc_mw>();
  auto window = std::make_shared<Mw>();
  window->pd = context.get<Pd>(request.pd_handle);
  if (request.mw_type != IBV_MW_TYPE_1 && request.mw_type != IBV_MW_TYPE_2) {
    refuse(EINVAL, "there is no window type {}", request.mw_type);
  }
  take_key(command.call, context, *window, context.adapter.create_window(window->pd->number));
  context.add(command.call, window, [&](uint32_t handle) {
    command.respond(ib_uverbs_alloc_mw_resp{handle, window->key});
  });
}

constexpr WriteSpec kMemoryWrites[] = {
    {IB_USER_VERBS_CMD_REG_MR, "reg_mr", reg_mr_by_write, sizeof(ib_uverbs_reg_mr),
     sizeof(ib_uverbs_reg_mr_resp)},
    {IB_USER_VERBS_CMD_DEREG_MR, "dereg_mr", destroy_by_write<Mr>, sizeof(ib_uverbs_dereg_mr)},
    {IB_USER_VERBS_CMD_ALLOC_MW, "alloc_mw", alloc_mw, sizeof(ib_uverbs_alloc_mw),
     sizeof(ib_uverbs_alloc_mw_resp), DriverPayload::kIgnored, &KernelFeatures::memory_windows},
    {IB_USER_VERBS_CMD_DEALLOC_MW, "dealloc_mw", destroy_by_write<Mw>, sizeof(ib_uverbs_dealloc_mw),
     0, DriverPayload::kIgnored, &KernelFeatures::memory_windows},
};

constexpr MethodSpec kMemoryMethods[] = {
    {UVERBS_OBJECT_MR, kRegMrMethod, "reg_mr", reg_mr_by_method, kRegMrRkey, DriverPayload::kNone,
     &KernelFeatures::reg_mr_method},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, "reg_dmabuf_mr", reg_dmabuf_mr,
     UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, "reg_dm_mr", reg_dm_mr,
     UVERBS_ATTR_REG_DM_MR_RESP_RKEY, DriverPayload::kNone, &KernelFeatures::device_memory},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, "query_mr", query_mr,
     UVERBS_ATTR_QUERY_MR_RESP_IOVA},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, "dereg_mr", destroy_by_method<Mr>,
     UVERBS_ATTR_DESTROY_MR_HANDLE},
    {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, "alloc_dm", alloc_dm, UVERBS_ATTR_ALLOC_DM_ALIGNMENT,
     DriverPayload::kNone, &KernelFeatures::device_memory},
    {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, "free_dm", destroy_by_method<Dm>,
     UVERBS_ATTR_FREE_DM_HANDLE, DriverPayload::kNone, &KernelFeatures::device_memory},
    {UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, "dealloc_mw", destroy_by_method<Mw>,
     UVERBS_ATTR_DESTROY_MW_HANDLE, DriverPayload::kNone, &KernelFeatures::memory_windows},
};

}  // namespace

const CommandTable kMemoryCommands{kMemoryWrites, kMemoryMethods};

}  // namespace mana::sim::kernel
