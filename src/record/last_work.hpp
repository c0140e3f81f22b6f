// What a report shows. A run that found every step complete has no timeline of its own.
#pragma once

#include "record/run_state.hpp"

namespace watchbill {

// The stream's last run; but if that ended with nothing to do, its steps and verdicts on the times
// and nodes of the last run that started a step. Its `confirmed` is then the start time of
// the last run. Throws Refusal.
RunState read_last_work(const Path& stream);

}  // namespace watchbill
