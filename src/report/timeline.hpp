// What ran where and when, arranged for drawing and bounded in size.
#pragma once

#include "record/run_state.hpp"

namespace watchbill {

// By booking, the pieces that its worker ran, in order of starting. Past `most` in all, the
// shortest are joined to their neighbours; no piece goes uncounted.
std::vector<std::vector<Span>> spans_by_booking(const RunState& run, std::size_t most);

// The run's usage; past `most` entries, the highest of each slice of time.
std::vector<Usage> thinned_usage(const RunState& run, std::size_t most);

}  // namespace watchbill
