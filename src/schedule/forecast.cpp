#include "schedule/forecast.hpp"

#include <algorithm>
#include <future>
#include <thread>

#include "base/refusal.hpp"
#include "plan/profile.hpp"
#include "schedule/simulation.hpp"

namespace watchbill {
namespace {

constexpr double near_enough = 1.10;  // more nodes are not worth a gain of less than this
constexpr unsigned most_threads = 4;  // each holds a whole scheduler, and login nodes are shared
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
  const auto outcome_on = [&](int count) -> Outcome {
    try {
      return {count, simulate(plan, graph, std::vector(count, node), durations, options.ordering)};
    } catch (const Refusal& refusal) {
      return {count, std::nullopt, refusal};
    }
  };
  const int most = options.most_nodes.value_or(most_forecast_nodes);
  std::vector<int> counts{1};
  while (counts.back() < most) counts.push_back(std::min(2 * counts.back(), most));

  const std::size_t at_once = std::clamp(std::thread::hardware_concurrency(), 1U, most_threads);
  std::vector<std::future<Outcome>> begun;
  std::vector<Outcome> outcomes;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const auto last = i > 0 ? outcomes.back().wall : std::nullopt;
    const bool unbeatable = last && *last <= profile.critical_seconds * rounding;
    while (!unbeatable && begun.size() < std::min(i + at_once, counts.size())) {
      begun.push_back(std::async(outcome_on, counts[begun.size()]));
    }
    Outcome outcome = unbeatable ? Outcome{counts[i], last} : begun[i].get();
    const int before = counts[i] / 2;
    const bool ample = before >= profile.peak_steps &&
                       std::int64_t{before} * options.cores_per_node >= profile.peak_cores;
    const bool no_gain = last && outcome.wall && *outcome.wall * rounding >= *last;
    if (!options.most_nodes && no_gain && (unbeatable || ample)) break;
    outcomes.push_back(std::move(outcome));
  }
  return outcomes;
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
  Profile profile(plan, graph, guessed);
  // Without a pool that spans nodes, a lease's pieces would have one node's cores.
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Request& request = plan.steps[i].request;
    const double nodes = static_cast<double>(request.target_cores()) / options.cores_per_node;
    if (request.pool && !graph.finished[i] && nodes > 1) profile.serial += guessed[i] * (nodes - 1);
  }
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
