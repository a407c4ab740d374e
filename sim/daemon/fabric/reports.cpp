// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/fabric/reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

namespace mana::sim::host {
namespace {

constexpr size_t kPauseAboveBytes = 1 << 20;
// Only a run that has stopped reading gets this far behind.
constexpr size_t kDropAboveBytes = 64 << 20;

void queue_report(ControlStream& stream, Topic topic, std::string_view body) {
  if (stream.unsent_bytes() < kDropAboveBytes) stream.queue(topic, body);
}

std::string line_about(Subject subject, std::string_view text) {
  return subject.pid ? fmt::format("pid {}: {}", subject.pid, text) : std::string(text);
}

}  // namespace

void Reports::subscribe(uint64_t run, ControlStream& stream, JoinRequest wants) {
  subscribers_.insert_or_assign(run, Subscriber{&stream, wants});
}

void Reports::unsubscribe(uint64_t run) {
  subscribers_.erase(run);
}

Subject Reports::owner_of(PageId page) const {
  const auto found = page_owners_.find(page);
  return found == page_owners_.end() ? Subject{} : found->second;
}

void Reports::note(Subject subject, std::string_view text) {
  deliver(subject, Topic::kNote, text);
}

void Reports::violation(Subject subject, std::string_view text) {
  ++violation_count_;
  deliver(subject, Topic::kViolation, text);
}

void Reports::trace(Subject subject, std::string_view text) {
  const auto found = subscribers_.find(subject.run);
  if (found == subscribers_.end() || !found->second.wants.trace) return;
  queue_report(*found->second.stream, Topic::kNote, line_about(subject, text));
}

std::string frame_message(std::span<const std::byte> frame) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  std::string body(body_of(int64_t{now.count()}));
  return body.append(reinterpret_cast<const char*>(frame.data()), frame.size());
}

void Reports::capture(std::span<const std::byte> frame) {
  const std::string body = frame_message(frame);
  for (const auto& [run, subscriber] : subscribers_) {
    if (subscriber.wants.capture) queue_report(*subscriber.stream, Topic::kFrame, body);
  }
}

bool Reports::is_backed_up() const {
  return std::ranges::any_of(subscribers_, [](const auto& entry) {
    const auto& [stream, wants] = entry.second;
    return (wants.trace || wants.capture) && stream->unsent_bytes() > kPauseAboveBytes;
  });
}

bool Reports::any_wants(bool JoinRequest::*what) const {
  return std::ranges::any_of(subscribers_,
                             [&](const auto& entry) { return entry.second.wants.*what; });
}

// A program that has outlived its run is reported to all that remain.
void Reports::deliver(Subject subject, Topic topic, std::string_view text) {
  const bool has_own_run = subscribers_.contains(subject.run);
  for (const auto& [run, subscriber] : subscribers_) {
    if (!has_own_run || run == subject.run) {
      queue_report(*subscriber.stream, topic, line_about(subject, text));
    }
  }
}

}  // namespace mana::sim::host
