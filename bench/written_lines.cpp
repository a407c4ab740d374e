// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench/written_lines.h"

#include <Zydis/Zydis.h>
#include <ucontext.h>
#include <x86intrin.h>

#include <array>
#include <atomic>
#include <csignal>
#include <span>

#include "bench/stage.h"

namespace mana::bench {
namespace {

constexpr uint64_t kTrapFlag = 1 << 8;
constexpr uintptr_t kStackReachBytes = 1 << 20;

constinit std::array<uintptr_t, 4096> written_addresses{};
constinit std::atomic<size_t> write_count = 0;

uintptr_t value_of(ZydisRegister name, const mcontext_t& machine) {
  constexpr std::array kSlots{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                              REG_R12, REG_R13, REG_R14, REG_R15};
  const size_t index = name - ZYDIS_REGISTER_RAX;
  return index < kSlots.size() ? machine.gregs[kSlots[index]] : 0;
}

void note_next_instruction(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  const uintptr_t start = machine.gregs[REG_RIP];
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  ZydisDecoderDecodeFull(&decoder, reinterpret_cast<void*>(start), ZYDIS_MAX_INSTRUCTION_LENGTH,
                         &instruction, operands.data());

  for (const ZydisDecodedOperand& operand : std::span(operands).first(instruction.operand_count)) {
    const bool writes = operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
                        (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    if (!writes || operand.mem.segment == ZYDIS_REGISTER_FS) continue;
    const uintptr_t base = operand.mem.base == ZYDIS_REGISTER_RIP
                               ? start + instruction.length
                               : value_of(operand.mem.base, machine);
    const uintptr_t address =
        base + value_of(operand.mem.index, machine) * operand.mem.scale + operand.mem.disp.value;
    if (address - machine.gregs[REG_RSP] + kStackReachBytes < 2 * kStackReachBytes) continue;
    written_addresses[write_count++ % written_addresses.size()] = address;
  }
}

}  // namespace

std::set<uintptr_t> written_lines(const std::function<void()>& work) {
  struct sigaction action {};
  action.sa_sigaction = note_next_instruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);

  write_count = 0;
  __writeeflags(__readeflags() | kTrapFlag);
  work();
  __writeeflags(__readeflags() & ~kTrapFlag);
  if (write_count == 0 || write_count > written_addresses.size())
    fail("could not trace the writes");

  std::set<uintptr_t> lines;
  for (const uintptr_t address : std::span(written_addresses).first(write_count))
    lines.insert(address / kCacheLineBytes);
  return lines;
}

}  // namespace mana::bench
