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
    Stretch& stretch = stretches_[thread];
    stretch.insert(stretch.end(), total - known->second, samples_);
    most = std::max<Ticks>(most, std::ssize(stretch));
  }
  totals_ = totals;
  if (most < long_enough) return 0;

  // A hand-over from one to the next shares a sample, and is no overlap. Nor is the odd tick
  // of a parent that has gone on to wait, so a stretch is taken by its middle half.
  std::map<int, int> changes;
  for (const auto& [thread, stretch] : stretches_) {
    if (std::ssize(stretch) < fair_share) continue;
    const std::size_t strays = stretch.size() / 4;
    ++changes[stretch[strays]];
    --changes[stretch[stretch.size() - 1 - strays]];
  }
  stretches_.clear();
  int busy = 0;
  int peak = 0;
  for (const auto& [moment, change] : changes) peak = std::max(peak, busy += change);
  return peak;
}

}  // namespace watchbill::check
