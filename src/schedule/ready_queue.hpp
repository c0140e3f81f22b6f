// Ready steps by rank, in a tree of their widths, so that those too wide for the free cores can be
// passed over without being looked at.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "base/ids.hpp"

namespace watchbill::scheduling {

using Rank = std::uint32_t;  // lower is more urgent

class ReadyQueue {
 public:
  static constexpr int any_width = std::numeric_limits<int>::max() - 1;

  explicit ReadyQueue(std::size_t ranks)
      : leaves_(std::bit_ceil(ranks + 1)), narrowest_(2 * leaves_, absent), steps_(ranks) {}

  void insert(Rank rank, StepId step, int width) {
    steps_[rank] = step;
    set(rank, width);
  }
  void erase(Rank rank) { set(rank, absent); }

  // The most urgent step of this rank or later that is no wider than `widest`.
  [[nodiscard]] std::optional<StepId> first(Rank from = 0, int widest = any_width) const {
    if (narrowest_[1] > widest) return std::nullopt;
    std::size_t at = leaves_ + from;
    while (narrowest_[at] > widest) {
      at = (at >> std::countr_one(at)) + 1;  // the next subtree to the right
      if (at == 1) return std::nullopt;
    }
    while (at < leaves_) at = 2 * at + (narrowest_[2 * at] > widest ? 1 : 0);
    return steps_[at - leaves_];
  }

 private:
  static constexpr int absent = any_width + 1;

  void set(Rank rank, int width) {
    for (std::size_t at = leaves_ + rank; at > 0 && narrowest_[at] != width; at /= 2) {
      narrowest_[at] = width;
      width = std::min(width, narrowest_[at ^ 1]);
    }
  }

  std::size_t leaves_;
  std::vector<int> narrowest_;  // a binary tree, with its root at 1
  std::vector<StepId> steps_;   // by rank
};

}  // namespace watchbill::scheduling
