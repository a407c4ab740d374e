// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Measures forks of libibverbs. Each is the installed library behind functions that change its
// table or its structures, so no source of rdma-core is needed.
#include "providers/mana/kernel/layout.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <string>

#include "providers/mana/kernel/symbols.h"

namespace mana::kernel {
namespace {

struct Fork {
  // Turns a table of the fork's into one of the installed library's.
  std::function<void(OperationTable&)> translate = [](OperationTable&) {};
  size_t context_growth = 0;
  size_t context_tail_bytes = 0;
  size_t qp_growth = 0;
  std::string missing_symbol;
};
Fork forked;

template <class Signature>
driver::Function<Signature> installed(const driver::Function<Signature>&, const char* name) {
  return {dlsym(RTLD_DEFAULT, name)};
}
#define INSTALLED(name) installed(name, #name)

template <class T>
T* moved(T* pointer, size_t bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(pointer) + bytes);
}

driver::VerbsContext* init_context(ibv_device* device, int fd, size_t size, size_t offset,
                                   uint32_t id) {
  offset += forked.context_growth;
  driver::VerbsContext* block =
      INSTALLED(_verbs_init_and_alloc_context)(device, fd, size, offset, id);
  // The first word that points at the device is the start of the ibv_context.
  auto* words = reinterpret_cast<uintptr_t*>(block);
  uintptr_t* context = std::find(words, moved(words, size), reinterpret_cast<uintptr_t>(device));
  context[-1] += forked.context_growth + forked.context_tail_bytes;
  return block;
}

void set_ops(driver::VerbsContext* context, const void* const* slots) {
  OperationTable table;
  std::copy_n(slots, table.size(), table.begin());
  forked.translate(table);
  INSTALLED(verbs_set_ops)(moved(context, forked.context_growth), table.data());
}

void uninit_context(driver::VerbsContext* context) {
  INSTALLED(verbs_uninit_context)(moved(context, forked.context_growth));
}

ibv_qp* qp_to_qp_ex(ibv_qp* qp) {
  return ibv_qp_to_qp_ex(moved(qp, forked.qp_growth)) ? qp : nullptr;
}

// Gives what could not be verified, or nothing.
std::string measure(const Fork& fork, Layout& layout) {
  forked = fork;
  _verbs_init_and_alloc_context.address = reinterpret_cast<void*>(init_context);
  verbs_set_ops.address = reinterpret_cast<void*>(set_ops);
  verbs_uninit_context.address = reinterpret_cast<void*>(uninit_context);
  const char* doubt = layout.measure();
  return doubt ? doubt : "";
}

#define SLOT_OF(name) original.slots[offsetof(driver::Operations, name) / sizeof(void*)]

class Forks : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(measure({}, original), ""); }

  Layout original{};
  Layout layout{};
};

TEST_F(Forks, ASlotAddedAnywhereMovesTheLaterOnes) {
  for (size_t added = 0; added <= original.slots.back() + 1u; ++added) {
    SCOPED_TRACE(added);
    const std::string doubt = measure({.translate =
                                           [&](OperationTable& table) {
                                             std::shift_left(table.begin() + added, table.end(), 1);
                                           }},
                                      layout);
    // Beside create_cq_ex, nothing tells which of the two slots is the new one.
    if (added == SLOT_OF(create_cq_ex) || added == SLOT_OF(create_cq_ex) + 1u) {
      EXPECT_EQ(doubt, "the slot of create_cq_ex");
      continue;
    }
    ASSERT_EQ(doubt, "");
    auto expected = original.slots;
    for (uint8_t& slot : expected) slot += slot >= added;
    EXPECT_EQ(layout.slots, expected);
  }
}

TEST_F(Forks, TwoOperationsThatChangePlacesAreDeclined) {
  for (size_t i = 1; i < original.slots.size(); ++i) {
    const auto swap = [&](OperationTable& table) {
      std::swap(table[original.slots[i - 1]], table[original.slots[i]]);
    };
    EXPECT_NE(measure({.translate = swap}, layout), "") << "operation " << i;
  }
}

TEST_F(Forks, AnOperationThatTheLibraryIgnoresIsDeclined) {
  for (const size_t slot : original.slots) {
    if (slot == SLOT_OF(create_cq_ex)) continue;  // only its neighbours show
    const auto ignore = [&](OperationTable& table) { table[slot] = nullptr; };
    EXPECT_NE(measure({.translate = ignore}, layout), "") << "slot " << slot;
  }
}

TEST_F(Forks, AVerbThatReachesTwoSlotsIsDeclined) {
  // The verb now answers to the slot before its own too.
  const size_t slot = SLOT_OF(free_context);
  const auto either = [&](OperationTable& table) {
    if (table[slot - 1] != table[0]) table[slot] = table[slot - 1];
  };
  EXPECT_EQ(measure({.translate = either}, layout), "the slot of free_context");
}

TEST_F(Forks, AMissingVerbIsDeclined) {
  EXPECT_EQ(measure({.missing_symbol = "ibv_query_port"}, layout), "the slot of query_port");
}

TEST_F(Forks, AContextMayGrowAtItsStart) {
  ASSERT_EQ(measure({.context_growth = 200}, layout), "");
  EXPECT_EQ(layout.context_offset, original.context_offset + 200);
  EXPECT_EQ(layout.slots, original.slots);
}

TEST_F(Forks, AContextThatGrowsAtItsEndIsDeclined) {
  EXPECT_EQ(measure({.context_tail_bytes = 8}, layout), "the layout of a context");
}

TEST_F(Forks, AQpMayGrowUntilItsRoomIsFull) {
  const size_t room = driver::Qp::kBytes - driver::Qp::kPrivateBytes - original.qp_mask_offset;
  ASSERT_EQ(measure({.qp_growth = room}, layout), "");
  EXPECT_EQ(layout.qp_mask_offset, original.qp_mask_offset + room);
  EXPECT_EQ(measure({.qp_growth = room + 8}, layout), "the layout of a QP");
}

}  // namespace

void* find_symbol(const char* name) {
  if (name == forked.missing_symbol) return nullptr;
  if (std::strcmp(name, "ibv_qp_to_qp_ex") == 0) return reinterpret_cast<void*>(qp_to_qp_ex);
  return dlsym(RTLD_DEFAULT, name);
}

}  // namespace mana::kernel
