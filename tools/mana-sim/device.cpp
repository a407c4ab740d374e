// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/device.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <list>

#include "sim/daemon/daemon.h"
#include "sim/daemon/fabric/fabric.h"
#include "sim/pci/vfio/server.h"
#include "sim/protocol/socket.h"

namespace mana::sim::host {
namespace {

// A socket for one connection, which only its own user can reach.
class GuestSocket {
 public:
  // It gets its name last, so that whoever waits for the name can connect at once.
  explicit GuestSocket(std::string path) : path_(std::move(path)) {
    const std::string failure = "cannot listen on " + path_;
    const std::string draft = path_ + '~';
    sockaddr_un address{.sun_family = AF_UNIX};
    if (draft.size() >= sizeof address.sun_path) {
      throw std::runtime_error(failure + ": the path is too long for a socket");
    }
    draft.copy(address.sun_path, draft.size());
    socket_ = Descriptor(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), failure));
    checked(fchmod(socket_.get(), S_IRUSR | S_IWUSR), failure);
    checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
            failure);
    const bool is_named = listen(socket_.get(), 1) == 0 && link(draft.c_str(), path_.c_str()) == 0;
    const int error = errno;
    unlink(draft.c_str());
    if (!is_named) throw std::system_error(error, std::generic_category(), failure);
  }
  GuestSocket(const GuestSocket&) = delete;
  ~GuestSocket() { unlink(path_.c_str()); }

  int descriptor() const { return socket_.get(); }
  Descriptor accept() const {
    return Descriptor(checked(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC),
                              "cannot accept a connection on " + path_));
  }

 private:
  std::string path_;
  Descriptor socket_;
};

// It has first a socket, then a server, and then is gone.
struct Guest final : pci::Log {
  Guest(uint8_t position, const std::string& path, Watch& watching)
      : number(position), watch(watching), socket(path) {}

  void violation(std::string_view what) override { watch.violation(about(what)); }
  void note(std::string_view text) override { say(about(text)); }
  void trace(std::string_view line) override { say(about(line)); }
  bool is_tracing() const override { return watch.options().trace; }
  std::string about(std::string_view text) const {
    return fmt::format("guest {}: {}", number, text);
  }

  uint8_t number;
  Watch& watch;
  std::optional<GuestSocket> socket;
  std::optional<pci::vfio::Server> server;
};

class DeviceHost final : private Clock {
 public:
  DeviceHost(const DeviceOptions& options, const FabricOptions& fabric, const WatchOptions& watch)
      : options_(options), watch_(watch), network_(*this, wire_faults(fabric.completed()), tap()) {
    for (const std::string& path : options.sockets) {
      guests_.emplace_back(guests_.size() + 1, path, watch_);
    }
    watch_.start_capture();
  }

  int execute() {
    while (!guests_.empty() && wait()) {
      guests_.remove_if([](Guest& guest) { return guest.server && !guest.server->run(); });
      watch_.flush_capture();
    }
    return watch_.conclude(EXIT_SUCCESS, "the guests");
  }

 private:
  Time now() const override { return std::chrono::steady_clock::now().time_since_epoch(); }

  pci::Switch::Tap tap() {
    if (!watch_.options().capture_path) return {};
    return [this](std::span<const std::byte> frame) { watch_.capture(frame_message(frame)); };
  }

  // Waits for work, and admits new guests. Returns false for a signal.
  bool wait() {
    std::vector<pollfd> sources;
    std::optional<Time> deadline;
    for (const Guest& guest : guests_) {
      if (guest.socket) sources.push_back({guest.socket->descriptor(), POLLIN});
      if (!guest.server) continue;
      sources.push_back(
          {guest.server->descriptor(), short(guest.server->awaits_room() ? POLLOUT : POLLIN)});
      deadline = earlier(deadline, guest.server->next_deadline());
    }
    sources.push_back({signals_.get(), POLLIN});
    const Duration rest = std::clamp<Duration>(deadline.value_or(Time::max()) - now(), {},
                                               std::chrono::milliseconds(999));
    const timespec timeout{.tv_nsec = rest.count()};
    if (ppoll(sources.data(), sources.size(), deadline ? &timeout : nullptr, nullptr) < 0 &&
        errno != EINTR) {
      throw_errno("cannot wait for the guests");
    }

    auto source = sources.begin();
    for (Guest& guest : guests_) {
      if (!source++->revents || !guest.socket) continue;
      guest.server.emplace(guest.socket->accept(), guest, network_, static_cast<Clock&>(*this),
                           options_.clock_divisor, guest.number);
      guest.socket.reset();
    }
    return !source->revents;
  }

  const DeviceOptions& options_;
  Descriptor signals_ = catch_termination();
  Watch watch_;
  pci::Switch network_;
  std::list<Guest> guests_;
};

}  // namespace

int serve_device(const DeviceOptions& options, const FabricOptions& fabric,
                 const WatchOptions& watch) {
  ask_for_prompt_scheduling();
  return DeviceHost(options, fabric, watch).execute();
}

}  // namespace mana::sim::host
