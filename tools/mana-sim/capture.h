// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct pcap;
struct pcap_dumper;

namespace mana::sim::host {

// A pcap file of Ethernet frames.
class Capture {
 public:
  explicit Capture(std::string path);

  void add(std::string_view frame_message);  // the body of a Topic::kFrame
  // Throws if any frame so far could not be written.
  void flush();

 private:
  std::string path_;
  std::unique_ptr<pcap, void (*)(pcap*)> format_;
  std::unique_ptr<pcap_dumper, void (*)(pcap_dumper*)> file_;
};

}  // namespace mana::sim::host
