// Where an ask would go, given what is free. Nothing here books anything.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "schedule/ask.hpp"

namespace watchbill::scheduling {

// A step's claims, one for each node. For a lease: its driver's, then its minimum of slots.
using Grant = std::vector<Claim>;

std::int64_t cores_of(const Grant& grant);

struct Search {
  Rooms::First first = Rooms::First::emptiest;
  std::function<bool(NodeId)> avoids;

  [[nodiscard]] bool allows(const Room& room) const { return !avoids || !avoids(room.node()); }
};

// As near to the ask's targets as there is room for, and on one node if that is as wide.
std::optional<Grant> fit(const Ask& ask, const Rooms& rooms, const Search& search = {});
std::optional<Grant> fit_on(const Ask& ask, const Room& room);

// A lease's driver and its first `slots` slots.
std::optional<Grant> slot_on_one_node(const Ask& ask, Room room, int slots);

// The largest value that passes a test which `low` passes, and which fails from some value on.
template <typename Number, typename Test>
Number largest_where(Number low, Number high, const Test& passes) {
  if (low == high || passes(high)) return high;
  while (high - low > 1) {
    const Number middle = low + (high - low) / 2;
    (passes(middle) ? low : high) = middle;
  }
  return low;
}

// Steps down through every small width and a sample of the large ones; 0 follows the narrowest.
inline int next_narrower(int width, int narrowest) {
  return width <= narrowest ? 0 : std::max(narrowest, width - std::max(1, width / 32));
}

}  // namespace watchbill::scheduling
