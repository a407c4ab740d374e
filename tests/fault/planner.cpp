// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/planner.h"

#include <algorithm>

#include "tests/fault/journal.h"

namespace mana::test::fault {
namespace {

constexpr size_t kRegionsPerQp = 8;

Mr register_arena(ibv_pd* pd, const Arena& arena, int access) {
  const std::span bytes = arena.whole();
  return Mr(checked(ibv_reg_mr(pd, bytes.data(), bytes.size(), access), "ibv_reg_mr"));
}

uint64_t address_of(std::span<uint8_t> piece) {
  return reinterpret_cast<uint64_t>(piece.data());
}

ibv_sge& first_with_length(Sges& sges) {
  return *std::ranges::find_if(sges, [](const ibv_sge& sge) { return sge.length > 0; });
}

}  // namespace

// The index of the dead key lives on under another tag, or not at all.
Domain::Domain(Pd owned, const Arena& arena) : pd(std::move(owned)) {
  dead_key = register_arena(pd.get(), arena, kFullAccess)->lkey;
  everything = register_arena(pd.get(), arena, kFullAccess);
  read_only = register_arena(pd.get(), arena, 0);
}

void Planner::set_peer(Planner& peer, ibv_ah* ah, uint32_t qp_number, uint32_t qkey) {
  peer_ = &peer;
  if (ah) destination_.ud = {ah, qp_number, qkey};
}

void Planner::plan() {
  const bool reliable = type() == IBV_QPT_RC;
  if (setting_.shape.registers && random_.one_in(2)) {
    random_.one_in(2) ? plan_local_use() : plan_remote_use();
  } else if (setting_.shape.has_mmq && random_.one_in(3) && draws_flaw()) {
    Request& request = add(IBV_WR_LOCAL_INV);
    request.send.wr.invalidate_rkey = setting_.domain.dead_key;
    request.flaw = Flaw::kInvalidatedKey;
  } else if (reliable && random_.one_in(10)) {
    plan_relay();
  } else {
    plan_transfer();
  }
}

Request& Planner::plan_marker() {
  return add(IBV_WR_SEND_WITH_IMM, IBV_SEND_SIGNALED);
}

Receive Planner::plan_receive() {
  const uint32_t header = type() == IBV_QPT_UD ? kGrhBytes : 0;
  const bool flawed = draws_flaw();
  const bool bad_key = flawed && random_.one_in(2);
  const uint32_t size =
      flawed && !bad_key ? draw_length() : header + setting_.shape.max_message_bytes;
  Receive receive{.area = draw_area(size, setting_.shape.qp.recv_sges), .bad_key = bad_key};
  receive.recv = wr::recv(draw_id() + 1, sges_of(receive.area));
  if (bad_key) spoil_key(first_with_length(receive.recv.sges), setting_.domain, true);
  return receive;
}

Request Planner::malformed(uint32_t sge_count) const {
  Request request{.send = wr::send(0, Sges(sge_count))};
  request.send.wr.wr = destination_;
  return request;
}

// A queue that filled up with unsignaled requests might never drain.
Request& Planner::add(ibv_wr_opcode opcode, unsigned flags) {
  const EndShape& shape = setting_.shape;
  if (random_.below(100) >= shape.unsignaled_percent ||
      unsignaled_run_ + 1 >= shape.qp.send_depth) {
    flags |= IBV_SEND_SIGNALED;
  }
  if (type() == IBV_QPT_RC && random_.one_in(8)) flags |= IBV_SEND_FENCE;

  Request& request = requests_.emplace_back();
  request.signaled = shape.qp.signal_all || (flags & IBV_SEND_SIGNALED);
  unsignaled_run_ = request.signaled ? 0 : unsignaled_run_ + 1;
  request.send.wr = {.wr_id = draw_id(), .opcode = opcode, .send_flags = flags, .wr = destination_};
  request.send.wr.imm_data = uint32_t(random_.next());
  if (request.takes_receive() && random_.one_in(8))
    request.send.wr.send_flags |= IBV_SEND_SOLICITED;
  drafts.push_back(&request);
  return request;
}

Request& Planner::add_transfer(ibv_wr_opcode opcode, Payload payload, unsigned flags) {
  Request& request = add(opcode, flags);
  request.payload = payload;
  Area local = draw_area(payload.size(), setting_.shape.qp.send_sges);
  Sges sges = sges_of(local);
  set_local(request, std::move(local), std::move(sges));
  if (request.reads() || request.writes()) {
    const std::span remote = setting_.arena.take(payload.size());
    set_remote(request, {{remote}}, {address_of(remote), peer_->setting_.domain.everything->rkey});
  }
  return request;
}

void Planner::set_local(Request& request, Area area, Sges sges) const {
  request.local = std::move(area);
  request.send.sges = std::move(sges);
  if (!request.reads()) request.local.put(request.payload);
}

void Planner::set_remote(Request& request, Area area, Remote target) const {
  request.remote = std::move(area);
  request.send.wr.wr.rdma = {target.address, target.rkey};
  if (request.reads()) request.remote.put(request.payload);
}

void Planner::make_inline(Request& request) const {
  request.send.wr.send_flags |= IBV_SEND_INLINE;
  for (ibv_sge& sge : request.send.sges) sge.lkey = setting_.domain.dead_key;
}

void Planner::spoil(Request& request) {
  ibv_send_wr& wr = request.send.wr;
  if (type() == IBV_QPT_RC && request.opcode() == IBV_WR_SEND && random_.one_in(2)) {
    wr.opcode = IBV_WR_SEND_WITH_INV;
    wr.invalidate_rkey = peer_->setting_.domain.everything->rkey;
    request.flaw = Flaw::kInvalidatedKey;
  } else if (request.payload.empty()) {
    return;
  } else if (!request.fills_receive() && !random_.one_in(3)) {
    ibv_sge target{wr.wr.rdma.remote_addr, uint32_t(request.payload.size()), wr.wr.rdma.rkey};
    spoil_key(target, peer_->setting_.domain, true);
    wr.wr.rdma = {target.addr, target.lkey};
    request.flaw = Flaw::kRemoteKey;
  } else {
    spoil_key(first_with_length(request.send.sges), setting_.domain, request.reads());
    request.flaw = Flaw::kLocalKey;
  }
}

void Planner::spoil_key(ibv_sge& sge, const Domain& domain, bool needs_rights) {
  const std::span whole = setting_.arena.whole();
  switch (random_.below(needs_rights ? 3 : 2)) {
    case 0:
      sge.lkey = domain.dead_key;
      break;
    case 1:
      sge.addr = address_of(whole) + whole.size() - sge.length + 1;
      break;
    default:
      sge.lkey = domain.read_only->lkey;
  }
}

void Planner::plan_transfer() {
  static constexpr ibv_wr_opcode kOpcodes[] = {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                                               IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ};
  const uint32_t offered = type() == IBV_QPT_UD ? 2 : type() == IBV_QPT_UC ? 4 : 5;
  const ibv_wr_opcode opcode = kOpcodes[random_.below(offered)];
  Request& request = add_transfer(opcode, draw_payload(draw_length()));
  const uint32_t inline_bytes = setting_.shape.qp.inline_bytes;
  if (draws_flaw()) {
    spoil(request);
  } else if (!request.reads() && inline_bytes > 0 && request.payload.size() <= inline_bytes) {
    make_inline(request);
  }
}

// Only the fence makes the second request carry what the READ fetches.
void Planner::plan_relay() {
  const Request& read = add_transfer(IBV_WR_RDMA_READ, draw_payload(draw_length()));
  if (setting_.shape.registers && random_.one_in(2)) {
    if (auto between = add_registration()) add_invalidation(*between->region, between->sge.lkey, 0);
  }
  Request& relay =
      add_transfer(pick(random_, {IBV_WR_SEND, IBV_WR_RDMA_WRITE}), read.payload, IBV_SEND_FENCE);
  relay.local = read.local;
  relay.send.sges = read.send.sges;
}

// Register, transfer and invalidate, without waiting in between.
void Planner::plan_local_use() {
  const std::optional<Mapping> mapping = add_registration();
  if (!mapping) return;
  const bool used = !random_.one_in(5);
  if (used) {
    const ibv_wr_opcode opcode = pick(random_, {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ});
    Request& request = add_transfer(opcode, draw_payload(mapping->sge.length));
    set_local(request, mapping->area, {mapping->sge});
  }
  add_invalidation(*mapping->region, mapping->sge.lkey, used ? IBV_SEND_FENCE : 0);
}

// As an NVMe-oF host does: the peer learns the key from a message, uses it and invalidates it.
void Planner::plan_remote_use() {
  const std::optional<Mapping> mapping = add_registration();
  if (!mapping) return;
  add(IBV_WR_SEND).on_delivery = [this, mapping = *mapping] {
    if (regions_.empty()) return;
    const ibv_wr_opcode opcode = pick(random_, {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ});
    Request& access = peer_->add_transfer(opcode, draw_payload(mapping.sge.length));
    set_remote(access, mapping.area, {mapping.sge.addr, mapping.sge.lkey});
    Request& reply = peer_->add(IBV_WR_SEND_WITH_INV, access.reads() ? IBV_SEND_FENCE : 0);
    reply.send.wr.invalidate_rkey = mapping.sge.lkey;
    mapping.region->invalidation = &reply;
  };
}

// A region may be mapped anew once its invalidation is posted, and must be once that has ended.
std::optional<Planner::Mapping> Planner::add_registration() {
  const uint32_t size = random_.between(1, setting_.shape.max_message_bytes);
  const uint32_t max_pages = setting_.shape.max_message_bytes / kPageBytes + 2;
  auto region = std::ranges::find_if(regions_, [](const Region& candidate) {
    const Request* last = candidate.invalidation;
    return last && (last->manages_memory() ? last->accepted : last->delivered);
  });
  if (region == regions_.end()) {
    if (regions_.size() == kRegionsPerQp) return std::nullopt;
    manadv_fmr* fmr = manadv_alloc_fmr(setting_.domain.pd.get(), max_pages);
    regions_.emplace_front().fmr.reset(checked(fmr, "manadv_alloc_fmr"));
    region = regions_.begin();
  }

  Mapping mapping{.region = &*region};
  const uint32_t lead = random_.below(kPageBytes);
  std::vector<manadv_fmr_range> ranges;
  for (uint32_t skipped = lead, left = size; left > 0; skipped = 0) {
    const uint32_t length = std::min<uint32_t>(left, kPageBytes - skipped);
    const std::span piece = setting_.arena.take(skipped + length, kPageBytes).subspan(skipped);
    mapping.area.pieces.push_back(piece);
    ranges.push_back({setting_.domain.everything.get(), piece.data(), piece.size()});
    left -= length;
  }
  const uint64_t iova = (random_.next() >> 1 & ~(kPageBytes - 1)) + lead;
  manadv_fmr* fmr = region->fmr.get();
  const int error = manadv_map_fmr(fmr, ranges.data(), ranges.size(), iova, kFullAccess);
  const Request* last = region->invalidation;
  const bool surely_free = !last || last->delivered || last->outcome == IBV_WC_SUCCESS;
  if (error == EBUSY && !surely_free) return std::nullopt;
  check(error, "manadv_map_fmr");

  region->invalidation = nullptr;
  mapping.sge = {iova, size, fmr->lkey};
  manadv_set_reg_fmr_wr(&add(MANADV_WR_REG_FMR).send.wr, fmr);
  return mapping;
}

void Planner::add_invalidation(Region& region, uint32_t key, unsigned flags) {
  Request& request = add(IBV_WR_LOCAL_INV, flags);
  request.send.wr.invalidate_rkey = key;
  region.invalidation = &request;
}

// Often empty, tiny, or next to a multiple of every MTU's size.
uint32_t Planner::draw_length() {
  const uint32_t most = setting_.shape.max_message_bytes;
  const uint32_t multiple = 256u << random_.below(6);
  const uint32_t edge = multiple + random_.below(3) - 1;
  return std::min(most,
                  pick(random_, {0u, random_.below(32), edge, random_.below(most + 1), most}));
}

// Some pieces may be empty.
Area Planner::draw_area(uint32_t size, uint32_t max_pieces) {
  Area area;
  uint32_t count = pick(random_, {1u, 1u, random_.between(1, max_pieces), max_pieces});
  if (size == 0 && random_.one_in(2)) count = 0;
  for (; count > 0; --count) {
    const uint32_t length = count == 1 ? size : random_.below(size / count * 2 + 1);
    area.pieces.push_back(setting_.arena.take(length));
    size -= length;
  }
  return area;
}

Sges Planner::sges_of(const Area& area) const {
  Sges sges;
  for (const std::span<uint8_t> piece : area.pieces) {
    const uint32_t key =
        piece.empty() ? setting_.domain.dead_key : setting_.domain.everything->lkey;
    sges.push_back({address_of(piece), uint32_t(piece.size()), key});
  }
  return sges;
}

}  // namespace mana::test::fault
