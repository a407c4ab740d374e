// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/status.h"

namespace mana {
namespace {

ibv_wc_status status_of(gdma::VendorError code, bool receive) {
  using enum gdma::VendorError;
  switch (code) {
    case kRxPktLen:
    case kRxMsgLenOverflow:
    case kRxReadRespLenMismatch:
      return IBV_WC_LOC_LEN_ERR;

    case kRxMalformedWqe:
    case kTxGdmaCorruptedWqe:
    case kTxPcieWqe:
    case kTxPcieMsg:
    case kTxGdmaInvalidState:
    case kTxMisbehavingClient:
    case kTxMalformedWqeSize:
    case kTxMalformedWqeField:
    case kTxWqeUnsupported:
    case kTxWqeLen:
    case kTxMtu:
      return IBV_WC_LOC_QP_OP_ERR;

    // Microsoft's drivers give LOC_ACCESS_ERR for the first, which verbs keeps for an inbound WRITE
    // with immediate. A local buffer without the right to be written is a protection error.
    case kRxAtbSgeAddrRight:
    case kRxAtbSgeMisconfig:
    case kRxAtbSgeAddrRange:
    case kTxAtbWqeAccessViolation:
    case kTxAtbWqeAddrRange:
    case kTxAtbWqeConfig:
    case kTxAtbMsgAccessViolation:
    case kTxAtbMsgAddrRange:
    case kTxAtbMsgConfig:
    case kTxAtbCmdMiss:
    case kTxAtbCmdIndex:
    case kTxAtbCmdTagMismatch:
    case kTxAtbCmdPdMismatch:
    case kTxAtbCmdAccessRights:
    case kTxAtbCmdPageTableOverflow:
    case kTxAtbCmdPageTableLength:
    case kTxAtbCmdIllegal:
      return IBV_WC_LOC_PROT_ERR;

    case kRxGfid:
      return IBV_WC_LOC_ACCESS_ERR;

    // Verbs have no local status for a request that the responder finds invalid.
    case kRxOpReq:
      return IBV_WC_REM_INV_REQ_ERR;

    // The memory that a receive's peer may not reach is the receiver's own.
    case kRxAtbRkeyMisconfig:
    case kRxAtbRkeyAddrRight:
    case kRxAtbRkeyAddrRange:
      return receive ? IBV_WC_LOC_ACCESS_ERR : IBV_WC_REM_ACCESS_ERR;

    case kRxRemoteAccessNak:
      return IBV_WC_REM_ACCESS_ERR;

    // InfiniBand would call the first REM_INV_REQ_ERR; the vendor confirmed this mapping.
    case kRxInvalidReqNak:
    case kRxRemoteOpErrNak:
      return IBV_WC_REM_OP_ERR;

    case kRxRnrNak:
      return IBV_WC_RNR_RETRY_EXC_ERR;

    case kTxRetryLimitExceeded:
      return IBV_WC_RETRY_EXC_ERR;

    case kRxMisbehavingClient:
    case kRxClientId:
    case kRxPcie:
    case kRxNoAvailWqe:
    case kRxAtbWqeMisconfig:
    case kRxAtbWqeAddrRight:
    case kRxAtbWqeAddrRange:
    case kTxInvalidState:
    case kTxInvalidNpt:
    case kTxInvalidSgid:
    case kTxVfidMismatch:
      return IBV_WC_FATAL_ERR;

    case kRxNotEmptyOnDisable:
    case kSoftwareFlushed:
      return IBV_WC_WR_FLUSH_ERR;

    default:
      return IBV_WC_GENERAL_ERR;
  }
}

}  // namespace

ibv_wc failed_completion(uint64_t wr_id, uint32_t qp_num, ibv_wc_opcode opcode,
                         gdma::VendorError code) {
  return {.wr_id = wr_id,
          .status = status_of(code, opcode == IBV_WC_RECV),
          .opcode = opcode,
          .vendor_err = uint32_t(code),
          .qp_num = qp_num};
}

}  // namespace mana
