// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/wqe_rules.h"

#include <initializer_list>

#include "gdma/address_vector.h"
#include "sim/adapter/opcodes.h"

namespace mana::sim {
namespace {

namespace header = gdma::wqe_header;

struct FieldRule {
  const char* name;
  uint32_t actual;
  uint32_t expected;
};

MaybeFault check_fields(VendorError code, std::string_view what,
                        std::initializer_list<FieldRule> rules) {
  for (const FieldRule& rule : rules) {
    if (rule.actual != rule.expected) {
      return provider_fault(code, "{} has {} {:#x} instead of {:#x}", what, rule.name, rule.actual,
                            rule.expected);
    }
  }
  return {};
}

MaybeFault check_size(VendorError code, std::string_view what, WqeView wqe, uint32_t max_bytes) {
  if (wqe.size_bytes() <= max_bytes && wqe.is_whole()) return {};
  return provider_fault(code,
                        "{} of {} bytes, with {} SGE slots of which {} are spare, has no SGE, is "
                        "larger than {} bytes or ends after the doorbell's position",
                        what, wqe.size_bytes(), wqe.sge_slots(), wqe.spare_slots(), max_bytes);
}

bool is_offered(WqeType type, Transport transport) {
  switch (type) {
    case WqeType::kUdSend:
    case WqeType::kUdSendImm:
      return transport == Transport::kUd;
    case WqeType::kSend:
    case WqeType::kSendImm:
    case WqeType::kWrite:
    case WqeType::kWriteImm:
      return transport != Transport::kUd;
    case WqeType::kSendInv:
    case WqeType::kRead:
      return transport == Transport::kRc;
    default:
      return false;
  }
}

MaybeFault check_send_fields(WqeView wqe, const SendExpectation& expected) {
  const WqeType type = wqe.type();
  const bool extended = expected.fixed_bytes != 0;
  const bool datagram = expected.transport == Transport::kUd;
  const bool read = type == WqeType::kRead;
  const bool check_sn = !datagram && !read && (extended || type != WqeType::kWrite);
  const auto oob =
      extended || type == WqeType::kWriteImm ? gdma::OobSize::kLong : gdma::OobSize::kLarge;
  const uint32_t ssn = expected.ssn.raw();
  const uint32_t rsn = wqe.word(gdma::send_oob::kExtension) & 0xffff;
  return check_fields(VendorError::kTxMalformedWqeField, "a send WQE",
                      {{"OOB size code", uint32_t(wqe.oob()), uint32_t(oob)},
                       {"generation1", gdma::wqe_prefix::Generation1::get(wqe.prefix()), extended},
                       {"sgl_direct", header::SglDirect::get(wqe.header()), false},
                       {"client_oob_in_sgl", header::OobInSgl::get(wqe.header()), datagram},
                       {"check_sn", header::CheckSn::get(wqe.header()), check_sn},
                       {"check_rsn", header::CheckRsn::get(wqe.header()), extended && read},
                       {"a header fence", !extended && header::Fence::get(wqe.header()), false},
                       {"PSN", wqe.own_serial(), expected.psn.raw()},
                       {"SSN", datagram ? ssn : wqe.serial(gdma::send_oob::kSsn), ssn},
                       {"RSN", extended && read ? rsn : expected.rsn, expected.rsn}});
}

MaybeFault check_datagram_length(WqeView wqe) {
  const uint32_t mtu_bytes = header::MtuBytes::get(wqe.header());
  if (!is_mtu(mtu_bytes)) return provider_fault(VendorError::kTxMtu, "{} is no MTU", mtu_bytes);
  if (wqe.sges()[0].length != sizeof(gdma::AddressVector)) {
    return provider_fault(VendorError::kTxWqeLen, "an address vector has {} bytes",
                          wqe.sges()[0].length);
  }
  const uint64_t length = total_length(wqe.sges().subspan(1));
  if (length <= mtu_bytes) return {};
  // Verbs let a provider leave this one to the adapter.
  return fault(VendorError::kTxWqeLen, "a UD message of {} bytes exceeds the MTU of {}", length,
               mtu_bytes);
}

MaybeFault check_connected_length(WqeView wqe, uint32_t mtu_bytes) {
  if (auto problem = check_fields(VendorError::kTxMtu, "a send WQE",
                                  {{"MTU", header::MtuBytes::get(wqe.header()), mtu_bytes}})) {
    return problem;
  }
  const uint64_t listed = total_length(wqe.sges());
  const uint64_t length = is_rdma(wqe.type()) ? wqe.word(gdma::send_oob::kLength) : listed;
  if (length <= kMaxMessageBytes && listed == (wqe.type() == WqeType::kRead ? 0 : length))
    return {};
  return provider_fault(VendorError::kTxWqeLen, "a send WQE of {} bytes has SGEs of {} bytes",
                        length, listed);
}

MaybeFault check_rq_wqe(std::string_view what, WqeView wqe, bool check_sn) {
  constexpr VendorError kCode = VendorError::kRxMalformedWqe;
  if (auto problem = check_size(kCode, what, wqe, gdma::kMaxRecvWqeBytes)) return problem;
  return check_fields(kCode, what,
                      {{"OOB size code", uint32_t(wqe.oob()), uint32_t(gdma::OobSize::kSmall)},
                       {"sgl_direct", header::SglDirect::get(wqe.header()), false},
                       {"check_sn", header::CheckSn::get(wqe.header()), check_sn}});
}

}  // namespace

MaybeFault check_send_wqe(WqeView wqe, const SendExpectation& expected) {
  constexpr VendorError kSize = VendorError::kTxMalformedWqeSize;
  if (auto problem = check_size(kSize, "a send WQE", wqe, gdma::kMaxSendWqeBytes)) return problem;
  if (expected.fixed_bytes != 0 && wqe.size_bytes() != expected.fixed_bytes) {
    return provider_fault(kSize, "a send WQE has {} bytes on a QP whose WQEs have {}",
                          wqe.size_bytes(), expected.fixed_bytes);
  }
  if (!is_offered(wqe.type(), expected.transport)) {
    return provider_fault(VendorError::kTxWqeUnsupported, "this send queue takes no WQE of type {}",
                          uint32_t(wqe.type()));
  }
  if (auto problem = check_send_fields(wqe, expected)) return problem;
  return expected.transport == Transport::kUd ? check_datagram_length(wqe)
                                              : check_connected_length(wqe, expected.mtu_bytes);
}

MaybeFault check_read_destination(WqeView wqe, const SendExpectation& expected, uint32_t length) {
  constexpr std::string_view kWhat = "a READ's destination WQE";
  if (auto problem = check_rq_wqe(kWhat, wqe, true)) return problem;
  const uint32_t msn = expected.fixed_bytes != 0 ? expected.ssn.raw() : 0;
  if (auto problem =
          check_fields(VendorError::kRxMalformedWqe, kWhat,
                       {{"PSN", wqe.serial(gdma::read_oob::kFirstPsn), expected.psn.raw()},
                        {"MSN", wqe.serial(gdma::read_oob::kSsn), msn}})) {
    return problem;
  }
  if (total_length(wqe.sges()) == length) return {};
  return provider_fault(VendorError::kRxReadRespLenMismatch, "{} has {} bytes for a READ of {}",
                        kWhat, total_length(wqe.sges()), length);
}

MaybeFault check_receive_wqe(WqeView wqe) {
  return check_rq_wqe("a receive WQE", wqe, false);
}

MaybeFault check_mmq_wqe(WqeView wqe, Fsn fsn, bool fmr_in_oob) {
  constexpr std::string_view kWhat = "an MMQ WQE";
  if (auto problem = check_size(VendorError::kTxMalformedWqeSize, kWhat, wqe, gdma::kMmqWqeBytes)) {
    return problem;
  }
  const bool registers = wqe.type() == WqeType::kRegMr;
  if (!registers && wqe.type() != WqeType::kLocalInv) {
    return provider_fault(VendorError::kTxWqeUnsupported, "the MMQ takes no WQE of type {}",
                          uint32_t(wqe.type()));
  }
  return check_fields(
      VendorError::kTxMalformedWqeField, kWhat,
      {{"OOB size code", uint32_t(wqe.oob()), uint32_t(gdma::OobSize::kLong)},
       {"generation1", gdma::wqe_prefix::Generation1::get(wqe.prefix()), true},
       {"sgl_direct", header::SglDirect::get(wqe.header()), false},
       {"client_oob_in_sgl", header::OobInSgl::get(wqe.header()), registers && fmr_in_oob},
       {"fence_extended", header::FenceExtended::get(wqe.header()),
        header::Fence::get(wqe.header())},
       {"FSN", wqe.own_serial(), fsn.raw()}});
}

}  // namespace mana::sim
