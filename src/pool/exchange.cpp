#include "pool/exchange.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>

namespace watchbill::pool {
namespace {

constexpr Seconds nap = 250e-6;
constexpr Seconds longest_sleep = 3600;

timespec as_timespec(Seconds seconds) {
  seconds = std::clamp(seconds, 0.0, longest_sleep);
  return {static_cast<time_t>(seconds), static_cast<long>(std::fmod(seconds, 1) * 1e9)};
}

}  // namespace

Exchange::Exchange(const wire::LeaseTerms& lease, std::optional<std::uint64_t> most_pieces,
                   Tell tell)
    : router_(lease, most_pieces, std::move(tell)),
      bell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "making an event descriptor")),
      thread_([this] { run(); }) {}

void Exchange::submit(Span span) {
  {
    const std::scoped_lock lock(intake_mutex_);
    intake_.push_back(std::move(span));
  }
  if (quiet_) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) turn(false);
  }
  note_activity();
}

bool Exchange::cancel(PieceId piece) {
  while (true) {
    const Cancelling outcome =
        with([&](Router& router) { return router.dispatcher().cancel(piece, monotonic_now()); });
    if (outcome != Cancelling::ask_again) return outcome == Cancelling::done;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::vector<Settled> Exchange::collect() {
  std::unique_lock lock(mutex_);
  collectable_.wait(lock, [&] { return !settled_.empty() || stopped_; });
  return std::exchange(settled_, {});
}

std::vector<Settled> Exchange::help(Seconds deadline) {
  do {
    note_activity();
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      turn(true);
      if (!settled_.empty()) return std::exchange(settled_, {});
    }
    polling_.yield();
  } while (monotonic_now() < deadline);
  return {};
}

void Exchange::put_back(std::vector<Settled> settled) {
  if (settled.empty()) return;
  const std::scoped_lock lock(mutex_);
  std::ranges::move(settled_, std::back_inserter(settled));
  settled_ = std::move(settled);
  collectable_.notify_one();
}

void Exchange::hurry() {
  if (!napping_.exchange(false)) return;
  active_ = false;
  ring();
}

bool Exchange::wait_until_idle(Seconds patience) {
  std::unique_lock lock(mutex_);
  admit();
  ring();
  const Dispatcher& dispatcher = router_.dispatcher();
  return resting_.wait_for(lock, std::chrono::duration<Seconds>(patience),
                           [&] { return dispatcher.idle(); });
}

void Exchange::stop() {
  if (!thread_.joinable()) return;
  with([&](Router& router) {
    router.finish();
    router.dispatcher().abandon("the pool was shut down");
    turn(false);
    stopped_ = true;
    collectable_.notify_one();
  });
  thread_.join();
}

void Exchange::release() {
  const std::scoped_lock lock(mutex_);
  router_.close_sockets();
  bell_.close();
}

void Exchange::run() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);  // so that they interrupt the program's own threads

  while (true) {
    const bool active = active_.exchange(false);
    Seconds deadline = never;
    {
      const std::scoped_lock lock(mutex_);
      if (stopped_) return;
      turn(true);
      if (!settled_.empty()) collectable_.notify_one();
      deadline = router_.deadline();
    }
    std::atomic<bool>& state = active ? napping_ : asleep_;
    state = true;
    std::array<pollfd, 2> watched{{{bell_.get(), POLLIN}, {router_.descriptor(), POLLIN}}};
    const timespec patience = as_timespec(active ? nap : deadline - monotonic_now());
    if (active || !active_) ppoll(watched.data(), active ? 1 : 2, &patience, nullptr);
    state = false;
    eventfd_t rings = 0;
    if (watched[0].revents != 0) eventfd_read(bell_.get(), &rings);
  }
}

void Exchange::turn(bool receiving) {
  Dispatcher& dispatcher = router_.dispatcher();
  try {
    admit();
    if (receiving) router_.receive();
    router_.act();
  } catch (const std::exception& error) {
    dispatcher.abandon(std::string("the pool's driver failed: ") + error.what());
  }
  std::ranges::move(router_.take_settled(), std::back_inserter(settled_));
  quiet_ = dispatcher.idle();
  if (quiet_) resting_.notify_all();
}

void Exchange::admit() {
  std::vector<Span> spans;
  {
    const std::scoped_lock lock(intake_mutex_);
    spans.swap(intake_);
  }
  for (Span& span : spans) router_.submit(std::move(span));
}

void Exchange::note_activity() {
  if (!active_) active_ = true;
  if (asleep_ && asleep_.exchange(false)) ring();
}

void Exchange::ring() { eventfd_write(bell_.get(), 1); }

}  // namespace watchbill::pool
