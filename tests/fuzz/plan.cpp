#include "fuzz.hpp"
#include "schedule/simulation.hpp"

// Whatever is accepted must also run to its end.
void watchbill::fuzz(std::string_view input) {
  const Json document = Json::parse(input, nullptr, false);
  if (document.is_discarded()) return;
  const Plan plan = read_plan(document);
  const Graph graph = build_graph(plan, [](const std::string& file) { return file != "/gone"; });
  std::vector<Seconds> durations;
  durations.reserve(plan.steps.size());
  for (const Step& step : plan.steps) durations.push_back(step.estimate.value_or(1));
  const std::vector<Capacity> nodes{{"a", {0, 0, 1, 1}, 8000, 2}, {"b", {0, 0, 0}, 4000, 0}};
  require(simulate(plan, graph, nodes, durations, Policy::Ordering::critical_path) >= 0);
}
