#include "check/busy_meter.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

namespace watchbill::check {
namespace {

// `ticks` gives the CPU time that each of four threads takes between two samples.
int peak_of(const std::function<Ticks(int sample, pid_t thread)>& ticks) {
  BusyMeter meter;
  std::map<pid_t, Ticks> totals;
  int peak = 0;
  for (int sample = 0; sample < 100; ++sample) {
    for (pid_t thread = 0; thread < 4; ++thread) totals[thread] += ticks(sample, thread);
    peak = std::max(peak, meter.sample(totals));
  }
  return peak;
}

TEST(BusyMeter, CountsThreadsThatTakeTurnsOnOneCore) {
  EXPECT_EQ(peak_of([](int, pid_t) { return 1; }), 4);
}

TEST(BusyMeter, CountsThemOnALoadedMachineToo) {
  EXPECT_EQ(peak_of([](int sample, pid_t thread) { return sample % 8 == thread; }), 4);
}

TEST(BusyMeter, OneAfterAnotherIsOne) {
  const auto in_turn = [](int sample, pid_t thread) {
    return sample >= 3 * thread && sample <= 3 * thread + 3 ? 3 : 0;
  };
  EXPECT_EQ(peak_of(in_turn), 1);
}

TEST(BusyMeter, AParentThatWorksAndThenWaitsIsNotBusyBesideItsChild) {
  const auto ticks = [](int sample, pid_t thread) -> Ticks {
    if (thread == 0) return sample <= 3 ? 2 : sample == 7;
    return thread == 1 && sample > 3 ? 2 : 0;
  };
  EXPECT_EQ(peak_of(ticks), 1);
}

TEST(BusyMeter, HelpersThatSeldomWakeAreNotBusy) {
  EXPECT_EQ(peak_of([](int sample, pid_t thread) { return thread == 0 ? 4 : sample % 2; }), 1);
}

}  // namespace
}  // namespace watchbill::check
