// A run as one document. Each wants a state that was read with Spans::keep.
#pragma once

#include "record/run_state.hpp"

namespace watchbill {

// One page that needs no other file and no network.
std::string html_report(const RunState& run);

// Trace Event JSON, which Perfetto opens: a process for each node and a track for each core.
std::string perfetto_trace(const RunState& run);

// A test case for each step.
std::string junit_xml(const RunState& run);

}  // namespace watchbill
