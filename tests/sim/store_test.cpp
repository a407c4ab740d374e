// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/trap/store.h"

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

namespace mana::sim {
namespace {

struct Decoded {
  std::optional<Store> store;
  size_t stepped_bytes;
};

Decoded decode(std::vector<uint8_t> code) {
  code.resize(15, 0x90);
  ucontext_t context{};
  mcontext_t& machine = context.uc_mcontext;
  machine.gregs[REG_RIP] = reinterpret_cast<greg_t>(code.data());
  machine.gregs[REG_RAX] = 0x1111'2222'3333'4444;
  machine.gregs[REG_RSI] = 0x5555'6666'7777'8888;
  machine.gregs[REG_R13] = 0x0d0d'0d0d'0d0d'0d0d;
  machine.fpregs = &context.__fpregs_mem;
  const uint64_t xmm9 = 0x0909'0909'aaaa'bbbb;
  std::memcpy(&machine.fpregs->_xmm[9], &xmm9, sizeof xmm9);
  const std::optional<Store> store = step_over_store(context);
  return {store, machine.gregs[REG_RIP] - reinterpret_cast<uintptr_t>(code.data())};
}

TEST(Store, EachFormGivesItsValueAndIsSteppedOver) {
  const struct {
    const char* text;
    std::vector<uint8_t> code;
    Store expected;
  } forms[] = {
      {"mov [rdi], rax", {0x48, 0x89, 0x07}, {0x1111'2222'3333'4444, 8}},
      {"mov [rdi+0x408], r13", {0x4c, 0x89, 0xaf, 0x08, 0x04, 0, 0}, {0x0d0d'0d0d'0d0d'0d0d, 8}},
      {"mov qword [rdi], -2", {0x48, 0xc7, 0x07, 0xfe, 0xff, 0xff, 0xff}, {~uint64_t{1}, 8}},
      {"movnti [rdi], rsi", {0x48, 0x0f, 0xc3, 0x37}, {0x5555'6666'7777'8888, 8}},
      {"xchg [rdi], rsi", {0x48, 0x87, 0x37}, {0x5555'6666'7777'8888, 8}},
      {"movq [rdi], xmm9", {0x66, 0x44, 0x0f, 0xd6, 0x0f}, {0x0909'0909'aaaa'bbbb, 8}},
      {"vmovq [rdi], xmm9", {0xc5, 0x79, 0xd6, 0x0f}, {0x0909'0909'aaaa'bbbb, 8}},
      {"mov [rdi], eax", {0x89, 0x07}, {0x3333'4444, 4}},
  };
  for (const auto& form : forms) {
    const Decoded decoded = decode(form.code);
    const Store store = decoded.store.value_or(Store{});
    EXPECT_EQ(store.value, form.expected.value) << form.text;
    EXPECT_EQ(store.size_bytes, form.expected.size_bytes) << form.text;
    EXPECT_EQ(decoded.stepped_bytes, form.code.size()) << form.text;
  }
}

TEST(Store, AnythingElseIsLeftToFault) {
  const std::vector<uint8_t> load{0x48, 0x8b, 0x07};
  const std::vector<uint8_t> add_to_memory{0x48, 0x01, 0x07};
  const std::vector<uint8_t> string_move{0xa5};
  const std::vector<uint8_t> invalid{0x06};
  for (const auto& code : {load, add_to_memory, string_move, invalid}) {
    const Decoded decoded = decode(code);
    EXPECT_FALSE(decoded.store);
    EXPECT_EQ(decoded.stepped_bytes, 0);
  }
}

}  // namespace
}  // namespace mana::sim
