// Runs a plan through the real scheduler on a pretend clock, with every step passing.
#pragma once

#include <vector>

#include "schedule/scheduler.hpp"

namespace watchbill {

// The wall time. Each step takes its duration at its target width, and longer in proportion while
// it has fewer cores; a lease keeps every worker busy. Throws Refusal if a step could never fit.
Seconds simulate(const Plan& plan, const Graph& graph, std::vector<Capacity> nodes,
                 const std::vector<Seconds>& durations, Policy::Ordering ordering);

}  // namespace watchbill
