// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/datagram_batch.h"

namespace mana::datagram {

Batch::Batch(Queues& queues, const ibv_qp_cap& cap)
    : queues_(queues),
      cap_(cap),
      requests_(make_zeroed_array<ibv_send_wr>(cap.max_send_wr)),
      sges_(make_zeroed_array<ibv_sge>(size_t{cap.max_send_wr} * cap.max_send_sge)),
      inline_data_(
          make_zeroed_array<std::byte>(size_t{cap.max_send_wr} * cap.max_inline_data + 1)) {}

int Batch::complete() {
  check_newest();
  const int error = error_;
  if (!error) {
    for (const ibv_send_wr& wr : std::span(requests_.get(), count_)) queues_.run(wr);
  }
  abort();
  return error;
}

void Batch::abort() {
  count_ = 0;
  error_ = 0;
  queues_.send_mutex().unlock();
}

void Batch::check_newest() {
  if (count_ != 0) spoil(queues_.check(requests_[count_ - 1]));
}

void Batch::build(const ibv_send_wr& wr) {
  check_newest();
  spoil(queues_.check_room(count_));
  if (error_) return;
  ibv_send_wr& request = requests_[count_] = wr;
  request.sg_list = &sges_[size_t{count_++} * cap_.max_send_sge];
  request.send_flags &= ~IBV_SEND_INLINE;  // here only the setter decides that
}

ibv_send_wr* Batch::open_request() {
  if (count_ == 0) spoil(EINVAL);
  return error_ ? nullptr : &requests_[count_ - 1];
}

void Batch::set_sges(SgeList sges) {
  if (sges.size() > cap_.max_send_sge) spoil(EINVAL);
  if (ibv_send_wr* request = open_request()) {
    std::ranges::copy(sges, request->sg_list);
    request->num_sge = int(sges.size());
    request->send_flags &= ~IBV_SEND_INLINE;
  }
}

void Batch::set_inline(std::span<const ibv_data_buf> buffers) {
  ibv_send_wr* request = open_request();
  if (!request) return;
  std::byte* copy = &inline_data_[size_t{count_ - 1} * cap_.max_inline_data];
  uint32_t length = 0;
  for (const ibv_data_buf& buffer : buffers) {
    if (buffer.length > cap_.max_inline_data - length) return spoil(EINVAL);
    std::copy_n(static_cast<const std::byte*>(buffer.addr), buffer.length, copy + length);
    length += buffer.length;
  }
  *request->sg_list = {.addr = reinterpret_cast<uintptr_t>(copy), .length = length};
  request->num_sge = 1;
  request->send_flags |= IBV_SEND_INLINE;
}

void Batch::set_destination(ibv_ah* ah, uint32_t qp_num, uint32_t qkey) {
  if (ibv_send_wr* request = open_request()) request->wr.ud = {ah, qp_num, qkey};
}

}  // namespace mana::datagram
