// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/trap/store.h"

#include <Zydis/Zydis.h>

#include <array>
#include <cstring>

namespace mana::sim {
namespace {

// In the order in which instructions, and Zydis, number the registers.
constexpr std::array<int, 16> kSavedRegisters{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15};

// What compilers and rdma-core's MMIO helpers emit for a store.
bool is_store(ZydisMnemonic mnemonic) {
  switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVNTI:
    case ZYDIS_MNEMONIC_XCHG:  // a sequentially consistent store
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_VMOVQ:
    case ZYDIS_MNEMONIC_MOVSD:
    case ZYDIS_MNEMONIC_VMOVSD:
    case ZYDIS_MNEMONIC_MOVLPS:
    case ZYDIS_MNEMONIC_VMOVLPS:
      return true;
    default:
      return false;
  }
}

std::optional<uint64_t> value_of(const ZydisDecodedOperand& operand, const mcontext_t& machine) {
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) return operand.imm.value.u;
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return std::nullopt;

  const ZydisRegister name = operand.reg.value;
  if (name >= ZYDIS_REGISTER_XMM0 && name <= ZYDIS_REGISTER_XMM15) {
    uint64_t value = 0;
    std::memcpy(&value, &machine.fpregs->_xmm[name - ZYDIS_REGISTER_XMM0], sizeof value);
    return value;
  }
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return machine.gregs[kSavedRegisters[whole - ZYDIS_REGISTER_RAX]];
}

}  // namespace

std::optional<Store> step_over_store(ucontext_t& context) {
  greg_t& next_instruction = context.uc_mcontext.gregs[REG_RIP];
  ZydisDecoder decoder;
  ZydisDecoderContext decoding;
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, 2> operands;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, &decoding,
                                                reinterpret_cast<const void*>(next_instruction),
                                                ZYDIS_MAX_INSTRUCTION_LENGTH, &instruction)) ||
      !is_store(instruction.mnemonic) || instruction.operand_count_visible != operands.size() ||
      ZYAN_FAILED(ZydisDecoderDecodeOperands(&decoder, &decoding, &instruction, operands.data(),
                                             operands.size()))) {
    return std::nullopt;
  }
  const auto& [destination, source] = operands;
  if (destination.type != ZYDIS_OPERAND_TYPE_MEMORY) return std::nullopt;
  const std::optional<uint64_t> value = value_of(source, context.uc_mcontext);
  if (!value) return std::nullopt;

  next_instruction += instruction.length;
  const uint64_t mask = destination.size < 64 ? (uint64_t{1} << destination.size) - 1 : ~uint64_t{};
  return Store{.value = *value & mask, .size_bytes = destination.size / 8u};
}

}  // namespace mana::sim
