// Puts into words why an ask does not fit.
#pragma once

#include <string>

#include "schedule/ask.hpp"

namespace watchbill::scheduling {

struct Shortfall {
  std::string cause;  // "it needs 8 cores on one node, and the most on any node is 4"
  std::string hint;
};

// `rooms` is either what is free now, or the empty allocation.
enum class Of { free_room, allocation };
Shortfall find_shortfall(const Ask& ask, const Rooms& rooms, Of of);

}  // namespace watchbill::scheduling
