// Where a run's time went, and what to change.
#pragma once

#include "record/run_state.hpp"

namespace watchbill {

struct CriticalPath {
  std::vector<std::size_t> steps;  // first to last
  Seconds length = 0;
};

// The longest chain of steps that this run ran, each waiting for the one before.
CriticalPath critical_path(const RunState& run);

// How long the step ran, or has run so far.
Seconds time_taken(const RunState& run, const StepRecord& step);

struct Finding {
  std::string tone;     // "bad", "warning" or "note"
  std::string section;  // of the report, which has the details
  std::string text;
};

// A few plain sentences, the most pressing first.
std::vector<Finding> findings(const RunState& run, const CriticalPath& path);

}  // namespace watchbill
