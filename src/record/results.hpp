// The files that a run leaves for other programs and for pull requests.
#pragma once

#include "record/outcomes.hpp"

namespace watchbill {

Path results_path(const RunState& run);

// Each throws std::system_error.
void write_results(const RunState& run);
void write_output_for_pr(const RunState& run);

// One entry of the results' `steps`.
struct StepResult {
  std::string path, status;
  Nullable<std::string> node, error, cause, skipped, log, memory_flag;
  Nullable<Seconds> elapsed_seconds;
  Nullable<MiB> peak_memory_mib, declared_memory_mib, suggested_memory_mib;
  std::optional<Json> pool;  // the fields of its LeaseCost and of its PoolCost, and its engine
  FIELDS(StepResult, path, status, node, error, cause, skipped, log, memory_flag, elapsed_seconds,
         peak_memory_mib, declared_memory_mib, suggested_memory_mib, pool)
};

StepResult step_result(const StepRecord& step);

}  // namespace watchbill
