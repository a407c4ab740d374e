// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The codes of error CQEs, which applications see in ibv_wc::vendor_err.
#pragma once

#include <cstdint>

namespace mana::gdma {

// ATB is the adapter's address translation. Other values may appear.
enum class VendorError : uint16_t {
  kOk = 0x000,
  kRxOpReq = 0x003,
  kRxPktLen = 0x005,
  kRxAtbRkeyMisconfig = 0x043,
  kRxAtbRkeyAddrRight = 0x083,
  kRxAtbRkeyAddrRange = 0x0c3,
  kRxMsgLenOverflow = 0x102,
  kRxMisbehavingClient = 0x108,
  kRxMalformedWqe = 0x109,
  kRxClientId = 0x10a,
  kRxGfid = 0x10b,
  kRxPcie = 0x10c,
  kRxReadRespLenMismatch = 0x10f,
  kRxNoAvailWqe = 0x111,
  kRxAtbSgeMisconfig = 0x143,
  kRxAtbWqeMisconfig = 0x145,
  kRxInvalidReqNak = 0x161,
  kRxRemoteAccessNak = 0x162,
  kRxRemoteOpErrNak = 0x163,
  kRxRnrNak = 0x164,
  kRxAtbSgeAddrRight = 0x183,
  kRxAtbWqeAddrRight = 0x185,
  kRxAtbSgeAddrRange = 0x1c3,
  kRxAtbWqeAddrRange = 0x1c5,
  kTxRetryLimitExceeded = 0x1c6,
  kRxNotEmptyOnDisable = 0x1c7,  // a flush notice, not a request's fault
  kTxGdmaCorruptedWqe = 0x201,
  kTxAtbWqeAccessViolation = 0x202,
  kTxAtbWqeAddrRange = 0x203,
  kTxAtbWqeConfig = 0x204,
  kTxPcieWqe = 0x205,
  kTxAtbMsgAccessViolation = 0x206,
  kTxAtbMsgAddrRange = 0x207,
  kTxAtbMsgConfig = 0x208,
  kTxPcieMsg = 0x209,
  kTxGdmaInvalidState = 0x20a,
  kTxMisbehavingClient = 0x20b,
  kTxMalformedWqeSize = 0x210,
  kTxMalformedWqeField = 0x211,
  kTxInvalidState = 0x212,
  kTxInvalidNpt = 0x213,
  kTxInvalidSgid = 0x214,
  kTxWqeUnsupported = 0x215,
  kTxWqeLen = 0x216,
  kTxMtu = 0x217,
  kTxVfidMismatch = 0x218,
  kTxAtbCmdMiss = 0x220,
  kTxAtbCmdIndex = 0x221,
  kTxAtbCmdTagMismatch = 0x222,
  kTxAtbCmdPdMismatch = 0x223,
  kTxAtbCmdAccessRights = 0x224,
  kTxAtbCmdPageTableOverflow = 0x225,
  kTxAtbCmdPageTableLength = 0x226,
  kTxAtbCmdIllegal = 0x227,
  kSoftwareFlushed = 0xfff,  // never from the adapter, whose codes end at 0x3ff
};

}  // namespace mana::gdma
