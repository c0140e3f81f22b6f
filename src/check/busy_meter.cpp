#include "check/busy_meter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/files.hpp"

namespace watchbill::check {

Ticks cpu_ticks(pid_t thread) {
  const auto line = read_file(fmt::format("/proc/{0}/task/{0}/stat", thread)).value_or(")");
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 14; ++field) fields >> skipped;  // up to utime: see proc_pid_stat(5)
  Ticks user = 0;
  Ticks system = 0;
  fields >> user >> system;
  return user + system;
}

int BusyMeter::sample(const std::map<pid_t, Ticks>& totals) {
  constexpr Ticks long_enough = 10;
  ++samples_;
  Ticks most = 0;
  for (const auto& [thread, total] : totals) {
    const auto known = totals_.find(thread);
    if (known == totals_.end() || total <= known->second) continue;
    auto& stretch = stretches_.try_emplace(thread, Stretch{.first = samples_}).first->second;
    stretch.used += total - known->second;
    stretch.last = samples_;
    most = std::max(most, stretch.used);
  }
  totals_ = totals;
  if (most < long_enough) return 0;

  // A hand-over from one to the next shares a sample, and is no overlap.
  std::map<int, int> changes;
  for (const auto& [thread, stretch] : stretches_) {
    if (stretch.used < fair_share) continue;
    ++changes[stretch.first];
    --changes[stretch.last];
  }
  stretches_.clear();
  int busy = 0;
  int peak = 0;
  for (const auto& [moment, change] : changes) peak = std::max(peak, busy += change);
  return peak;
}

}  // namespace watchbill::check
