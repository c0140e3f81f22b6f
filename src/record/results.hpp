// The files that a run leaves for other programs and for pull requests.
#pragma once

#include "record/outcomes.hpp"

namespace watchbill {

Path results_path(const RunState& run);

// Each throws std::system_error.
void write_results(const RunState& run);
void write_output_for_pr(const RunState& run);

// One entry of the results' `steps`.
Json step_result(const StepRecord& step);

}  // namespace watchbill
