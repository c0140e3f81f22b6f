// How many threads and processes are busy at once. A step is bound to its cores, so its total CPU
// time tells nothing: what does is how many take turns on them. Counting in CPU time rather than by
// the clock makes the answer the same on a loaded machine.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

namespace watchbill::check {

// CPU time in the kernel's ticks of 10 ms.
using Ticks = std::int64_t;

// 0 if the thread is gone.
Ticks cpu_ticks(pid_t thread);

class BusyMeter {
 public:
  static constexpr Ticks fair_share = 4;

  // Takes each living thread's CPU time so far. When the busiest has run for long enough to tell,
  // returns how many took a fair share over overlapping stretches, and starts again. Else 0.
  int sample(const std::map<pid_t, Ticks>& totals);

 private:
  using Stretch = std::vector<int>;  // the sample in which each of its ticks fell

  std::map<pid_t, Ticks> totals_;
  std::map<pid_t, Stretch> stretches_;
  int samples_ = 0;
};

}  // namespace watchbill::check
