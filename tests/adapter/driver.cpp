// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/adapter/driver.h"

#include <algorithm>
#include <cstring>

namespace mana::test {
namespace {

constexpr uint32_t kMask24 = 0xff'ffff;
constexpr uint32_t kFixedWords = 32;  // for two SGEs

Bytes bytes_of(const Words& words) {
  const auto* start = reinterpret_cast<const uint8_t*>(words.data());
  return {start, start + 4 * words.size()};
}

// Appends the list, pads the WQE and returns how many slots the list took.
uint32_t add_sges(Words& words, std::vector<Segment> sges) {
  if (sges.empty()) sges.push_back({1, 0, 0});
  for (const Segment& sge : sges) {
    words.insert(words.end(),
                 {uint32_t(sge.address), uint32_t(sge.address >> 32), sge.key, sge.length});
  }
  words.resize((words.size() + 7) / 8 * 8);
  return sges.size();
}

Words encode_receive(const std::vector<Segment>& sges) {
  Words words(4);
  const uint32_t slots = add_sges(words, sges);
  words[1] = slots | 2 << 8;
  return words;
}

}  // namespace

Bytes PageTable::bytes() const {
  std::vector<uint64_t> words = entries;
  words.resize((words.size() + 7) / 8 * 8);
  words.insert(words.end(), {uint64_t{rights << 16 | 2 << 24} << 32, 0, iova, length, 0, 0, 0, 0});
  const auto* start = reinterpret_cast<const uint8_t*>(words.data());
  return {start, start + 8 * words.size()};
}

Bytes address_vector(const sim::Gid& from, const sim::Gid& to) {
  Bytes vector(48);
  std::ranges::reverse_copy(to, vector.begin());
  std::ranges::reverse_copy(from, vector.begin() + 24);
  vector[40] = 9;
  vector[43] = 0x80;
  return vector;
}

std::ostream& operator<<(std::ostream& out, const Completion& c) {
  return out << std::hex << "{type " << c.type << (c.is_sq ? " sq " : " rq ") << c.queue << " code "
             << c.code << " detail " << c.detail << " serial " << c.serial << " operand "
             << c.operand << " wqe " << c.wqe_bytes << "}" << std::dec;
}

Driver::Driver(Testbed& bed, const DriverOptions& options)
    : page(granted(bed.adapter.create_doorbell_page())),
      pd(granted(bed.adapter.create_pd({.allow_fmr = true}))),
      cq(granted(bed.adapter.create_cq({page, memory, kCqRing, options.cq_entries}))),
      key(granted(
          bed.adapter.create_mr({pd, memory, kData, options.data_bytes, kData, kAllRights}))),
      bed_(bed),
      options_(options),
      cq_head_(options.cq_entries) {
  const bool reliable = options.transport == sim::Transport::kRc;
  const bool has_mmq = options.extended || options.transport == sim::Transport::kUc;
  const uint32_t size = options.ring_bytes;
  for (const uint64_t ring_address : {kSendRing, kReadRing, kRecvRing, kMmqRing}) {
    memory->map(ring_address, size + 16);
  }
  memory->map(kCqRing, options.cq_entries * 64);
  memory->map(kData, options.data_bytes);
  memory->map(kUnregistered, 1 << 16);
  set_rollback(0, 0);
  request = {.transport = options.transport,
             .page = page,
             .pd = pd,
             .send_cq = cq,
             .recv_cq = cq,
             .memory = memory,
             .send_ring = {kSendRing, size + (reliable && !options.extended ? 16 : 0)},
             .responder_ring = {0x6000'0000, reliable ? 4096u : 0},
             .read_ring = {kReadRing, reliable ? size : 0},
             .recv_ring = {kRecvRing, size},
             .mmq_ring = {kMmqRing, has_mmq ? size : 0},
             .max_send_sge = 2,
             .fixed_wqes = options.extended};
  ids = granted(bed.adapter.create_qp(request));
}

void Driver::connect_to(const Driver& peer) {
  next_psn = options_.first_psn;
  move_to(sim::QpState::kInit);
  granted(bed_.adapter.modify_qp(ids.recv, {.state = sim::QpState::kRtr,
                                            .route = sim::Route{kGid, kGid},
                                            .mtu_bytes = options_.mtu_bytes,
                                            .dest_qp = peer.ids.recv,
                                            .rq_psn = peer.options_.first_psn}));
  sim::QpChange change = options_.attributes;
  change.state = sim::QpState::kRts;
  change.sq_psn = next_psn;
  granted(bed_.adapter.modify_qp(ids.recv, change));
}

void Driver::move_to(sim::QpState state) {
  granted(bed_.adapter.modify_qp(ids.recv, {.state = state}));
  if (state != sim::QpState::kReset) return;
  send_head = read_head = recv_head = mmq_head = 0;
  next_ssn = next_rsn_ = next_fsn_ = 1;
  after_mmq_ = false;
  set_rollback(0, 0);
}

sim::QpStatus Driver::status() const {
  const std::vector all = bed_.adapter.qps();
  return *std::ranges::find(all, ids.recv, &sim::QpStatus::number);
}

uint32_t Driver::register_memory(uint64_t address, uint64_t length, uint32_t access) {
  return granted(bed_.adapter.create_mr({pd, memory, address, length, address, access}));
}

void Driver::append(uint64_t ring_address, uint32_t& head, const Words& words) {
  for (const uint32_t word : words) {
    memory->put(ring_address + head % options_.ring_bytes, bytes_of({word}));
    head += 4;
  }
}

void Driver::ring(uint32_t offset, uint32_t low, uint32_t high) {
  bed_.adapter.ring(page, offset, uint64_t{high} << 32 | low);
}

void Driver::set_rollback(uint32_t left_units, uint32_t right_units) {
  left_units_ = left_units;
  memory->put(kSendRing + options_.ring_bytes, bytes_of({0x4b424c52, 16, left_units, right_units}));
}

void Driver::retire_all() {
  set_rollback(send_head / 32, send_head / 32);
}

Words Driver::encode_send(const Work& work, uint32_t length) {
  const bool extended = options_.extended;
  const bool datagram = work.opcode <= kUdSendImm;
  const bool read = work.opcode == kRead;
  const bool long_oob = extended || work.opcode == kWriteImm;
  const bool oob_fence = extended ? after_mmq_ && !work.skip_mmq_fence : work.fence;

  Words words(long_oob ? 12 : 8);
  const uint32_t oob_words = words.size();
  const uint32_t used = add_sges(words, read ? std::vector<Segment>{} : work.sges);
  if (extended) words.resize(kFixedWords);
  const uint32_t slots = datagram ? used : (words.size() - oob_words) / 4;
  const bool check_sn = !datagram && !read && (extended || work.opcode != kWrite);
  words[0] = (slots - used) | extended << 5;
  words[1] = slots | (long_oob ? 7 : 6) << 8 | datagram << 11 | (extended && read) << 12 |
             (extended && (work.fence || oob_fence)) << 13 |
             (extended && work.fence && oob_fence) << 14 | options_.mtu_bytes << 16 |
             check_sn << 30;
  words[2] = work.opcode | oob_fence << 5 | work.signaled << 6 | next_psn << 8;
  words[3] = datagram ? work.dest_qp : next_ssn;
  if (datagram) {
    words[4] = work.qkey;
    words[5] = work.operand;
  } else if (work.opcode < kWrite) {
    words[4] = work.operand;
  } else {
    words[4] = work.remote >> 32;
    words[5] = work.remote;
    words[6] = work.rkey;
    words[7] = length;
    if (long_oob) words[8] = read ? next_rsn_++ : work.operand;
  }
  if (extended && oob_fence) words[9] = next_fsn_;
  return words;
}

void Driver::post_destination(const Work& work) {
  Words words = encode_receive(work.sges);
  words[1] |= 1 << 30;
  words[2] = next_psn;
  words[3] = options_.extended ? next_ssn : 0;
  if (work.spoil_destination) work.spoil_destination(words);
  append(kReadRing, read_head, words);
  ring(0x400, ids.read, read_head);
}

void Driver::post_to_mmq(const Work& work) {
  Words words(12);
  add_sges(words, work.sges);
  words[0] = 1 << 5;
  words[1] = 1 | 7 << 8 | (work.opcode == kRegMr) << 11 | (work.fence ? 3 << 13 : 0);
  words[2] = work.opcode | work.signaled << 6 | next_fsn_++ << 8;
  words[3] = next_ssn;
  words[4] = work.operand;
  words[9] = next_psn;
  if (work.spoil) work.spoil(words);
  append(kMmqRing, mmq_head, words);
  ring(0x000, ids.mmq, mmq_head);
  after_mmq_ = true;
}

void Driver::post(const Work& work) {
  if (work.opcode >= kRegMr) return post_to_mmq(work);
  uint32_t length = 0;
  for (const Segment& sge : work.sges) length += sge.length;
  if (work.opcode == kRead) post_destination(work);

  Words words = encode_send(work, length);
  if (work.spoil) work.spoil(words);
  set_rollback(left_units_, send_head / 32);
  append(kSendRing, send_head, words);
  ring(0x000, ids.send, send_head);

  const uint32_t packets = (length + options_.mtu_bytes - 1) / options_.mtu_bytes;
  next_psn = (next_psn + (work.opcode <= kUdSendImm ? 1 : std::max(packets, 1u))) & kMask24;
  ++next_ssn;
  after_mmq_ = false;
}

void Driver::post_receive(const std::vector<Segment>& sges,
                          const std::function<void(Words&)>& spoil) {
  Words words = encode_receive(sges);
  if (spoil) spoil(words);
  append(kRecvRing, recv_head, words);
  ring(0x400, 1 << 24 | ids.recv, recv_head);
}

Completions Driver::poll() {
  Completions found;
  for (;; ++cq_head_) {
    uint32_t w[16];
    std::memcpy(w, memory->get(kCqRing + cq_head_ % options_.cq_entries * 64, 64).data(), 64);
    if (w[15] >> 29 != cq_head_ / options_.cq_entries % 8) return found;
    found.push_back({w[0] & 0xff, w[15] & kMask24, (w[15] >> 24 & 1) != 0, w[0] >> 8 & 0x3ff, w[1],
                     w[2] & kMask24, w[3], w[4]});
  }
}

Pair::Pair(const DriverOptions& options, const sim::AdapterConfig& config)
    : bed(config), a(bed, options), b(bed, options) {
  a.connect_to(b);
  b.connect_to(a);
}

}  // namespace mana::test
