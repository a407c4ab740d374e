// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/capture.h"

#include <pcap/pcap.h>

#include <cstring>

#include "sim/protocol/descriptor.h"

namespace mana::sim::host {

Capture::Capture(std::string path)
    : path_(std::move(path)),
      format_(pcap_open_dead_with_tstamp_precision(DLT_EN10MB, 65535, PCAP_TSTAMP_PRECISION_NANO),
              pcap_close),
      file_(nullptr, pcap_dump_close) {
  if (FILE* stream = fopen(path_.c_str(), "we"))
    file_.reset(pcap_dump_fopen(format_.get(), stream));
  if (!file_) throw_errno("cannot create " + path_);
  flush();
}

void Capture::add(std::string_view frame_message) {
  constexpr int64_t kNsPerSecond = 1'000'000'000;
  int64_t time_ns = 0;
  const std::string_view frame = frame_message.substr(sizeof time_ns);
  std::memcpy(&time_ns, frame_message.data(), sizeof time_ns);
  const auto size_bytes = static_cast<uint32_t>(frame.size());
  const pcap_pkthdr header{
      {time_ns / kNsPerSecond, time_ns % kNsPerSecond}, size_bytes, size_bytes};
  pcap_dump(reinterpret_cast<u_char*>(file_.get()), &header,
            reinterpret_cast<const u_char*>(frame.data()));
}

void Capture::flush() {
  if (pcap_dump_flush(file_.get()) != 0 || ferror(pcap_dump_file(file_.get()))) {
    throw_errno("cannot write " + path_);
  }
}

}  // namespace mana::sim::host
