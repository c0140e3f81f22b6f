// How long a plan would take on 1, 2, 4... like nodes, and how many are worth asking for.
#pragma once

#include <optional>
#include <vector>

#include "schedule/scheduler.hpp"

namespace watchbill {

inline constexpr int most_forecast_nodes = 16'384;
inline constexpr int most_forecast_cores_per_node = 2'048;

struct ForecastOptions {
  int cores_per_node = 1;
  std::optional<MiB> memory_per_node;  // unset: memory holds nothing back
  std::optional<int> gpus_per_node;    // unset: nor do GPUs
  std::optional<int> most_nodes;       // unset: until more would gain nothing
  Policy::Ordering ordering = Policy::Ordering::critical_path;
};

// The object that `watchbill plan --json` prints. Throws Refusal if no count of nodes would do.
Json forecast(Plan plan, const Graph& graph, const std::vector<std::optional<Seconds>>& durations,
              const ForecastOptions& options);

}  // namespace watchbill
