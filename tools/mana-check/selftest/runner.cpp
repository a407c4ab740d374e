// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/selftest/runner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace mana::check {
namespace {

// How one side of a check ended. The higher of the two decides.
enum Ending : uint64_t { kPassed, kFollowedSuit, kSkipped, kFailed };

// The sightings fill the values after the first.
static_assert(sizeof(Sightings) == sizeof(Message::Values) - sizeof(uint64_t));

Message verdict(Ending ending, std::string_view detail, const Sightings& seen = {}) {
  Message message{Message::kVerdict, {ending}};
  std::memcpy(&message.values[1], &seen, sizeof seen);
  message.set_text(detail);
  return message;
}

Sightings sightings_in(const Message& verdict) {
  Sightings seen;
  std::memcpy(static_cast<void*>(&seen), &verdict.values[1], sizeof seen);
  return seen;
}

Message verdict_of(const Check& check, const Setting& setting, const Link& link) {
  Sightings seen;
  try {
    Side side(setting, link, seen);
    check.run(side);
    side.meet();
    side.read_async_events();
    return verdict(kPassed, side.note, seen);
  } catch (const OtherSideGaveUp&) {
    return verdict(kFollowedSuit, "", seen);
  } catch (const Skipped& reason) {
    return verdict(kSkipped, reason.what(), seen);
  } catch (const std::exception& failure) {
    return verdict(kFailed, failure.what(), seen);
  }
}

// Runs the function in a child, which gets one end of the link that is returned.
std::pair<pid_t, Link> start_child(const std::function<void(const Link&)>& function) {
  int fds[2];
  succeed(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds), "socketpair");
  Socket ours(fds[0]);
  const Link theirs{Socket(fds[1])};
  signal(SIGCHLD, SIG_DFL);  // or there might be no status to wait for
  const pid_t child = fork();
  if (child < 0) succeed(errno, "fork");
  if (child > 0) return {child, Link(std::move(ours))};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(ours.fd());
  try {
    function(theirs);
  } catch (const std::exception&) {
    _exit(EXIT_FAILURE);  // the parent sees its link break
  }
  _exit(EXIT_SUCCESS);
}

// Both sides must mean the same by a check's number.
std::string edition_of(std::span<const Check> checks) {
  return fmt::format("mana-check {} with {} checks", MANA_VERSION, checks.size());
}

}  // namespace

Runner::Runner(std::span<const Check> checks, const Device& device, const Route& route,
               const Options& options)
    : checks_(checks), options_(options), setting_{.route = route, .patience = options.patience} {
  const ibv_port_attr& port = device.ports.at(route.port - 1).attributes;
  const ibv_device_attr& limits = device.limits();
  setting_.terms = {
      device.abilities, port.active_mtu, port.max_msg_sz, static_cast<uint32_t>(limits.max_qp_wr),
      static_cast<uint8_t>(std::min({limits.max_qp_rd_atom, limits.max_qp_init_rd_atom, 16}))};
}

void Runner::agree_on_terms(const Link& link) {
  Terms& terms = setting_.terms;
  Message hello{Message::kHello,
                {terms.abilities, terms.mtu, terms.max_message_bytes, terms.max_depth,
                 terms.max_reads, static_cast<uint64_t>(setting_.patience.count())}};
  const std::string edition = edition_of(checks_);
  hello.set_text(edition);
  link.send(hello);

  const Message other = link.receive(3 * setting_.patience);
  const auto [abilities, mtu, max_message_bytes, max_depth, max_reads, patience, _] = other.values;
  require(other.kind == Message::kHello && mtu >= IBV_MTU_256 && max_depth >= Shape{}.depth,
          "the other side is not mana-check");
  require(other.text() == edition,
          fmt::format("this is {}, and the other side is {}", edition, other.text()));
  terms.abilities &= abilities;
  terms.mtu = static_cast<ibv_mtu>(std::min<uint64_t>(terms.mtu, mtu));
  terms.max_message_bytes = std::min<uint64_t>(terms.max_message_bytes, max_message_bytes);
  terms.max_depth = std::min<uint64_t>(terms.max_depth, max_depth);
  terms.max_reads = std::min<uint64_t>(terms.max_reads, max_reads);
  setting_.patience =
      std::chrono::seconds(std::clamp<uint64_t>(patience, setting_.patience.count(), 3600));
}

Message Runner::run_own_side(const Check& check, const Link& link) const {
  const auto [child, answers] =
      start_child([&](const Link& parent) { parent.send(verdict_of(check, setting_, link)); });
  std::optional<Message> answer;
  bool has_ended = true;
  try {
    answer = answers.peek(time_limit());
    has_ended = answer.has_value();
  } catch (const std::runtime_error&) {
    // It died, and its status says how.
  }
  if (!has_ended) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (answer) return *answer;
  if (!has_ended) return verdict(kFailed, "the check hung");
  return verdict(
      kFailed, fmt::format("the check crashed: {}",
                           WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited early"));
}

Result Runner::run(const Check& check, const Link& link) const {
  if (const uint32_t missing = check.needs & ~setting_.terms.abilities) {
    return {check.name, check.claim, Verdict::kSkipped,
            fmt::format("needs {}", fmt::join(names_of_abilities(missing), " and "))};
  }
  const Message own = run_own_side(check, link);
  link.send(own);
  Message other = link.receive(2 * time_limit());
  // A side that failed has missed at most the meeting it was at, and the next.
  for (int missed = 0; missed < 2 && other.kind == Message::kMeet; ++missed) {
    other = link.receive(2 * time_limit());
  }
  require(other.kind == Message::kVerdict, "the other side is out of step");

  const uint64_t ending = std::max(own.values[0], other.values[0]);
  std::string detail = own.values[0] == ending ? own.text() : "";
  if (other.values[0] == ending && !other.text().empty() && other.text() != detail) {
    if (!detail.empty()) detail += "; ";
    detail += (options_.peer ? "on the peer: " : "") + other.text();
  }
  const Verdict verdict = ending == kPassed    ? Verdict::kPassed
                          : ending == kSkipped ? Verdict::kSkipped
                                               : Verdict::kFailed;
  return {check.name, check.claim, verdict, detail, sightings_in(own), sightings_in(other)};
}

void Runner::lead(const Link& link, const Listener& listener) {
  setting_.leads = true;
  agree_on_terms(link);
  const std::vector<std::string>& only = options_.only;
  for (size_t number = 0; number < checks_.size(); ++number) {
    const Check& check = checks_[number];
    if (!only.empty() && std::ranges::find(only, check.name) == only.end()) continue;
    link.send({Message::kStart, {number}});
    listener(run(check, link));
  }
  link.send({Message::kEnd});
}

void Runner::follow(const Link& link, const Listener& listener) {
  setting_.leads = false;
  agree_on_terms(link);
  for (uint64_t least = 0;;) {
    // The leader may be held up by whoever reads its output.
    const Message order = link.receive(std::chrono::hours(1));
    if (order.kind == Message::kEnd) return;
    const uint64_t number = order.values[0];
    require(order.kind == Message::kStart && number >= least && number < checks_.size(),
            "the other side is out of step");
    listener(run(checks_[number], link));
    least = number + 1;
  }
}

void Runner::run_alone(const Listener& listener) {
  const auto [child, link] =
      start_child([&](const Link& leader) { follow(leader, [](const Result&) {}); });
  lead(link, listener);
  waitpid(child, nullptr, 0);
}

}  // namespace mana::check
