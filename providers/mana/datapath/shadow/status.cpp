// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/status.h"

namespace mana {

ibv_wc_status status_of(gdma::VendorError code, bool receive) {
  using enum gdma::VendorError;
  const auto is = [code](auto... codes) { return ((code == codes) || ...); };

  if (is(kSoftwareFlushed, kRxNotEmptyOnDisable)) return IBV_WC_WR_FLUSH_ERR;
  if (is(kRxPktLen, kRxMsgLenOverflow, kRxReadRespLenMismatch)) return IBV_WC_LOC_LEN_ERR;
  if (is(kRxMalformedWqe, kTxGdmaCorruptedWqe, kTxPcieWqe, kTxPcieMsg, kTxGdmaInvalidState,
         kTxMisbehavingClient, kTxMalformedWqeSize, kTxMalformedWqeField, kTxWqeUnsupported,
         kTxWqeLen, kTxMtu)) {
    return IBV_WC_LOC_QP_OP_ERR;
  }
  // Microsoft's drivers give LOC_ACCESS_ERR for the first, which verbs keeps for an inbound WRITE
  // with immediate. A local buffer without the right to be written is a protection error.
  if (is(kRxAtbSgeAddrRight, kRxAtbSgeMisconfig, kRxAtbSgeAddrRange, kTxAtbWqeAccessViolation,
         kTxAtbWqeAddrRange, kTxAtbWqeConfig, kTxAtbMsgAccessViolation, kTxAtbMsgAddrRange,
         kTxAtbMsgConfig, kTxAtbCmdMiss, kTxAtbCmdIndex, kTxAtbCmdTagMismatch, kTxAtbCmdPdMismatch,
         kTxAtbCmdAccessRights, kTxAtbCmdPageTableOverflow, kTxAtbCmdPageTableLength,
         kTxAtbCmdIllegal)) {
    return IBV_WC_LOC_PROT_ERR;
  }
  if (is(kRxGfid)) return IBV_WC_LOC_ACCESS_ERR;
  // Verbs have no local status for a request that the responder finds invalid.
  if (is(kRxOpReq)) return IBV_WC_REM_INV_REQ_ERR;
  // The memory that a receive's peer may not reach is the receiver's own.
  if (is(kRxAtbRkeyMisconfig, kRxAtbRkeyAddrRight, kRxAtbRkeyAddrRange)) {
    return receive ? IBV_WC_LOC_ACCESS_ERR : IBV_WC_REM_ACCESS_ERR;
  }
  if (is(kRxRemoteAccessNak)) return IBV_WC_REM_ACCESS_ERR;
  // InfiniBand would call the first REM_INV_REQ_ERR; the vendor confirmed this mapping.
  if (is(kRxInvalidReqNak, kRxRemoteOpErrNak)) return IBV_WC_REM_OP_ERR;
  if (is(kRxRnrNak)) return IBV_WC_RNR_RETRY_EXC_ERR;
  if (is(kTxRetryLimitExceeded)) return IBV_WC_RETRY_EXC_ERR;
  if (is(kRxMisbehavingClient, kRxClientId, kRxPcie, kRxNoAvailWqe, kRxAtbWqeMisconfig,
         kRxAtbWqeAddrRight, kRxAtbWqeAddrRange, kTxInvalidState, kTxInvalidNpt, kTxInvalidSgid,
         kTxVfidMismatch)) {
    return IBV_WC_FATAL_ERR;
  }
  return IBV_WC_GENERAL_ERR;
}

}  // namespace mana
