// Looking at a run from outside it: live, finished or killed.
#pragma once

#include "record/run_state.hpp"

namespace watchbill {

// The suite's event stream, or with no suite named the one written last. Throws Refusal.
Path find_stream(const Path& directory, const std::string& suite);

struct RunReading {
  RunState run;
  // Who holds the work directory, if that is not this run: the next may be starting.
  std::optional<std::string> other_owner;
};

// The stream's last run as of now. Throws Refusal.
RunReading read_run(const Path& stream, Spans spans);

// "running", "passed", "failed", "interrupted" or "killed".
const char* state_name(const RunState& run);

}  // namespace watchbill
