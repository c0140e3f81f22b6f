// A recorded run of some other workflow, in WfCommons' WfFormat, as a plan.
#pragma once

#include <string>
#include <string_view>

#include "plan/plan.hpp"

namespace watchbill {

inline constexpr std::size_t largest_trace_bytes = std::size_t{1} << 30;

// Each task becomes a step, with its recorded time as its estimate. Throws Refusal, naming
// `source`.
Plan read_trace(std::string_view text, const std::string& source);

}  // namespace watchbill
