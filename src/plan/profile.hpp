// What the graph and the durations alone say of a run, whatever the nodes and the order.
#pragma once

#include <vector>

#include "plan/graph.hpp"

namespace watchbill {

class Profile {
 public:
  // Durations are by step, at its target width.
  Profile(const Plan& plan, const Graph& graph, const std::vector<Seconds>& durations);

  std::size_t steps = 0;  // that are to run
  Seconds work = 0;       // core-seconds
  Seconds serial = 0;     // one step after another
  Seconds critical_seconds = 0;
  std::vector<StepId> critical_path;
  // The most at once, if every step started as soon as it was ready.
  std::int64_t peak_steps = 0;
  std::int64_t peak_cores = 0;

  // No schedule on so many cores ends sooner. It is at least the critical path and the work over
  // the cores, and more where much of the work lies behind or before a narrow stretch.
  [[nodiscard]] Seconds floor(std::int64_t cores) const;

 private:
  // Work that cannot begin before `lead`, and that `trail` must follow.
  struct Stretch {
    Seconds lead = 0;
    Seconds trail = 0;
    Seconds work = 0;
  };

  void find_stretches(const std::vector<Stretch>& steps);

  std::vector<Stretch> stretches_;
};

}  // namespace watchbill
