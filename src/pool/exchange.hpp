// A lease's router, made safe for every thread of the driver, with a thread of its own to run
// it.
//
// Waking a thread costs more than a small piece does. So a submitter writes to a quiet pool's
// worker itself, a waiter may read the answer itself, and while either is at work the exchange's
// thread takes short naps instead of being woken for each message.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "pool/polling.hpp"
#include "pool/router.hpp"

namespace watchbill::pool {

class Exchange {
 public:
  Exchange(const wire::LeaseTerms& lease, std::optional<std::uint64_t> most_pieces, Tell tell);
  ~Exchange() { stop(); }

  void submit(Span span);
  bool cancel(PieceId piece);  // may wait a moment; see Dispatcher::cancel

  // Calls `use(router)` with all earlier submissions in it, and has the outcome acted on.
  template <typename Use>
  auto with(Use&& use) {
    const std::scoped_lock lock(mutex_);
    admit();
    ring();
    return use(router_);
  }

  // Waits for pieces to be settled. Returns none only after `stop`.
  std::vector<Settled> collect();
  // Runs the router on this thread until pieces are settled or the deadline passes.
  std::vector<Settled> help(Seconds deadline);
  [[nodiscard]] bool help_pays(Seconds now) const { return polling_.pays(now); }
  // For `collect` to return: what a helper could not deal with.
  void put_back(std::vector<Settled> settled);
  // Something that the dispatcher reads has changed.
  void note_activity();
  // Someone is about to sleep until a piece is settled.
  void hurry();

  // Waits for no piece to be running or queued.
  bool wait_until_idle(Seconds patience);
  // Fails what is unsettled, and ends the thread.
  void stop();
  // Closes every descriptor, though futures may keep this object for long after.
  void release();

 private:
  void run();
  void turn(bool receiving);
  void admit();
  void ring();

  std::mutex mutex_;
  Router router_;
  std::vector<Settled> settled_;
  std::condition_variable collectable_;
  std::condition_variable resting_;
  bool stopped_ = false;

  std::mutex intake_mutex_;
  std::vector<Span> intake_;

  Polling polling_;
  Descriptor bell_;
  std::atomic<bool> quiet_ = true;    // nothing is queued or running
  std::atomic<bool> active_ = false;  // a submitter or helper has been here since the last turn
  std::atomic<bool> asleep_ = false;
  std::atomic<bool> napping_ = false;
  std::thread thread_;
};

}  // namespace watchbill::pool
