// A task's log, which ends with the verdict lines that Polaris's CDash script looks for. Each
// function does nothing for a task that has no log, and throws std::system_error.
#pragma once

#include "record/run_state.hpp"

namespace watchbill {

// Removes an earlier run's verdict, so that a search finds only this run's. Its output stays.
void withdraw_verdict(const RunState& run, const TaskRecord& task);

void append_to_log(const RunState& run, const TaskRecord& task, std::string_view text);
void append_verdict(const RunState& run, const TaskRecord& task);

}  // namespace watchbill
