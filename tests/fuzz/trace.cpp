#include "plan/trace.hpp"

#include "fuzz.hpp"
#include "plan/profile.hpp"

void watchbill::fuzz(std::string_view input) {
  const Plan plan = read_trace(input, "trace");
  const Graph graph = build_graph(plan, [](const std::string&) { return true; });
  std::vector<std::optional<Seconds>> durations;
  durations.reserve(plan.steps.size());
  for (const Step& step : plan.steps) durations.push_back(step.estimate);
  require(Profile(plan, graph, guess_missing(durations)).steps == plan.steps.size());
}
