// Copying or printing JSON recurses, so what comes from outside is measured first.
#pragma once

#include <algorithm>

#include "base/json.hpp"

namespace watchbill {

inline constexpr int deepest_json = 64;

inline bool nested_beyond(const Json& value, int depth) {
  return value.is_structured() &&
         (depth == 0 || std::any_of(value.begin(), value.end(), [&](const Json& inner) {
            return nested_beyond(inner, depth - 1);
          }));
}

}  // namespace watchbill
