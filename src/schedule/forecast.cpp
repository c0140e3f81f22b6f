#include "schedule/forecast.hpp"

#include <algorithm>

#include "base/refusal.hpp"
#include "plan/profile.hpp"
#include "schedule/simulation.hpp"

namespace watchbill {
namespace {

constexpr double near_enough = 1.10;  // more nodes are not worth a gain of less than this
constexpr double rounding = 1 + 1e-9;

struct Outcome {
  int nodes = 0;
  std::optional<Seconds> wall;
  std::optional<Refusal> refusal;
};

void drop_what_is_not_counted(Plan& plan, const ForecastOptions& options) {
  for (Step& step : plan.steps) {
    if (!options.gpus_per_node) step.request.gpus = {};
    if (options.memory_per_node) continue;
    step.request.memory.reset();
    step.request.shared.clear();
  }
}

Json ratio(double top, double bottom) { return bottom > 0 ? Json(top / bottom) : Json(); }

std::vector<Outcome> try_node_counts(const Plan& plan, const Graph& graph,
                                     const std::vector<Seconds>& durations, const Profile& profile,
                                     const ForecastOptions& options) {
  const Capacity node{.core_sockets = std::vector<int>(options.cores_per_node),
                      .memory = options.memory_per_node.value_or(most_memory),
                      .gpus = options.gpus_per_node.value_or(0)};
  const int most = options.most_nodes.value_or(most_forecast_nodes);
  std::vector<Outcome> outcomes;
  std::optional<Seconds> last;
  for (int count = 1;; count = std::min(2 * count, most)) {
    Outcome outcome{count, last};
    try {
      if (!last || *last > profile.critical_seconds * rounding) {
        outcome.wall = simulate(plan, graph, std::vector(count, node), durations, options.ordering);
      }
    } catch (const Refusal& refusal) {
      outcome = {count, std::nullopt, refusal};
    }
    const bool no_gain = last && outcome.wall && *outcome.wall * rounding >= *last;
    const bool ample = std::int64_t{count / 2} * options.cores_per_node >= profile.peak_cores &&
                       count / 2 >= profile.peak_steps;
    const bool at_best = no_gain && (ample || *last <= profile.critical_seconds * rounding);
    if (at_best && !options.most_nodes) return outcomes;
    last = outcome.wall;
    outcomes.push_back(std::move(outcome));
    if (count == most) return outcomes;
  }
}

Json describe(const Outcome& outcome, const Profile& profile, int cores_per_node) {
  const std::int64_t cores = std::int64_t{outcome.nodes} * cores_per_node;
  const Seconds wall = outcome.wall.value_or(0);
  return {{"nodes", outcome.nodes},
          {"cores", cores},
          {"wall_seconds", or_null(outcome.wall)},
          {"floor_seconds", profile.floor(cores)},
          {"speed_up", ratio(profile.serial, wall)},
          {"use", ratio(profile.work, wall * static_cast<double>(cores))},
          {"refusal", outcome.refusal ? Json(outcome.refusal->what()) : Json()}};
}

}  // namespace

Json forecast(Plan plan, const Graph& graph, const std::vector<std::optional<Seconds>>& durations,
              const ForecastOptions& options) {
  drop_what_is_not_counted(plan, options);
  const auto guessed = guess_missing(durations);
  const Profile profile(plan, graph, guessed);
  const auto outcomes = try_node_counts(plan, graph, guessed, profile, options);
  if (outcomes.back().refusal) throw Refusal(*outcomes.back().refusal);

  Seconds best = *outcomes.back().wall;
  Json predictions = Json::array();
  for (const Outcome& outcome : outcomes) {
    best = std::min(best, outcome.wall.value_or(best));
    predictions.push_back(describe(outcome, profile, options.cores_per_node));
  }
  const auto enough = std::ranges::find_if(outcomes, [&](const Outcome& outcome) {
    return outcome.wall && *outcome.wall <= best * near_enough;
  });
  Json path = Json::array();
  for (const StepId step : profile.critical_path) {
    path.push_back({{"path", plan.step(step).path}, {"seconds", guessed[index(step)]}});
  }
  std::size_t unknown = 0;
  for (std::size_t i = 0; i < durations.size(); ++i) {
    if (!durations[i] && !graph.finished[i]) ++unknown;
  }
  return {{"version", 1},
          {"suite", plan.suite},
          {"steps", profile.steps},
          {"steps_without_duration", unknown},
          {"cores_per_node", options.cores_per_node},
          {"memory_per_node_mib", or_null(options.memory_per_node)},
          {"gpus_per_node", or_null(options.gpus_per_node)},
          {"work_core_seconds", profile.work},
          {"serial_seconds", profile.serial},
          {"critical_path_seconds", profile.critical_seconds},
          {"critical_path", std::move(path)},
          {"speed_up_ceiling", ratio(profile.serial, profile.critical_seconds)},
          {"peak_steps", profile.peak_steps},
          {"peak_cores", profile.peak_cores},
          {"predictions", std::move(predictions)},
          {"recommended_nodes", enough->nodes}};
}

}  // namespace watchbill
