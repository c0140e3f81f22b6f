// What we tell people about a run, worded once for the live run and for `status`.
#pragma once

#include "record/outcomes.hpp"
#include "record/terminal.hpp"

namespace watchbill {

// "2 nodes, 16 cores, 31 GiB"
std::string describe_allocation(const RunState& run);

// "4 cores on node0", or for a lease "8 workers, 120/400 pieces".
std::string describe_work(const StepRecord& step);

// Steps, cores, memory and time, in as few lines of that width as will hold them.
Lines progress_lines(const RunState& run, std::size_t columns);

// The steps that have run longest, one a line.
Lines running_lines(const RunState& run, std::size_t most, std::size_t columns);

// The error, the end of the log, and the command that reruns the step.
Lines failure_lines(const RunState& run, const StepRecord& step);

// The verdict on a run that has ended, with its cost and where its results are.
Lines summary_lines(const RunState& run);

}  // namespace watchbill
