// Waiting for a message by yielding, which beats sleeping only while cores are free. On a core that
// others want, a yield gives up a whole time slice, so one slow yield stops polling for a while.
#pragma once

#include <atomic>
#include <thread>

#include "base/units.hpp"

namespace watchbill::pool {

class Polling {
 public:
  [[nodiscard]] bool pays(Seconds now) const { return now >= resume_at_; }

  void yield() {
    const Seconds before = monotonic_now();
    std::this_thread::yield();
    const Seconds now = monotonic_now();
    if (now - before > slow_yield) resume_at_ = now + penalty * (now - before);
  }

 private:
  static constexpr Seconds slow_yield = 500e-6;
  static constexpr double penalty = 30;

  std::atomic<Seconds> resume_at_ = 0;
};

}  // namespace watchbill::pool
