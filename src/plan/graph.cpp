#include "plan/graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <queue>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/refusal.hpp"

namespace watchbill {
namespace {

using Edges = std::vector<std::vector<Edge>>;
using Index = std::unordered_map<std::string_view, StepId>;

Index index_paths(const Plan& plan) {
  Index paths(plan.steps.size());
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    paths.emplace(plan.steps[i].path, static_cast<StepId>(i));
  }
  return paths;
}

Index index_makers(const Plan& plan) {
  Index makers;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    for (const auto& file : plan.steps[i].outputs) {
      const StepId first = makers.emplace(file, static_cast<StepId>(i)).first->second;
      if (index(first) == i) continue;
      throw Refusal(fmt::format("steps '{}' and '{}' both make {}", plan.step(first).path,
                                plan.steps[i].path, file),
                    "give each its own output, or have one read the other's");
    }
  }
  return makers;
}

// The other step that makes the file, or a directory that holds it.
std::optional<StepId> maker_of(std::string_view file, std::size_t reader, const Index& makers) {
  for (;; file = file.substr(0, file.rfind('/'))) {
    const auto found = makers.find(file);
    if (found != makers.end() && index(found->second) != reader) return found->second;
    if (file.find('/') == std::string_view::npos) return std::nullopt;
  }
}

// The edges along which a rerun spreads, and those that only keep an order.
struct Declared {
  Edges causes;
  Edges orders;
};

Declared declared_edges(const Plan& plan, const Index& makers) {
  const std::size_t count = plan.steps.size();
  const Index paths = index_paths(plan);
  Declared edges{Edges(count), Edges(count)};
  for (std::size_t i = 0; i < count; ++i) {
    const Step& step = plan.steps[i];
    const auto named = [&](const std::string& path) {
      const auto found = paths.find(path);
      if (found != paths.end()) return found->second;
      throw Refusal(
          fmt::format("step '{}' depends on '{}', which is not in the suite", step.path, path),
          "add that step to a task of the suite, or remove the dependency");
    };
    for (const auto& path : step.after) edges.orders[i].push_back({named(path)});
    if (step.cached()) continue;
    for (const auto& path : step.needs) edges.causes[i].push_back({named(path)});
    std::unordered_set<StepId> followed;
    for (const auto& path : step.follows) {
      followed.insert(edges.causes[i].emplace_back(Edge{named(path), false}).step);
    }
    for (const auto& file : step.inputs) {
      // Reading a followed step's files does not make it required after all.
      const auto maker = maker_of(file, i, makers);
      if (maker && !followed.contains(*maker)) edges.causes[i].push_back({*maker});
    }
  }
  return edges;
}

// One edge for each pair of steps, blocking if any of them was. The order leaves out whatever lies
// on or beyond a cycle.
Graph connect(Edges before) {
  Graph graph{.before = std::move(before)};
  const std::size_t count = graph.before.size();
  graph.after.resize(count);
  std::vector<std::size_t> unmet(count);
  std::priority_queue<StepId, std::vector<StepId>, std::greater<>> free;
  for (std::size_t i = 0; i < count; ++i) {
    auto& edges = graph.before[i];
    std::ranges::sort(edges, {}, [](Edge edge) { return std::pair(edge.step, !edge.blocks); });
    edges.erase(std::ranges::unique(edges, {}, &Edge::step).begin(), edges.end());
    for (const Edge edge : edges) {
      graph.after[index(edge.step)].push_back({static_cast<StepId>(i), edge.blocks});
    }
    unmet[i] = edges.size();
    if (edges.empty()) free.push(static_cast<StepId>(i));
  }
  while (!free.empty()) {
    graph.order.push_back(free.top());
    free.pop();
    for (const Edge edge : graph.after[index(graph.order.back())]) {
      if (--unmet[index(edge.step)] == 0) free.push(edge.step);
    }
  }
  return graph;
}

bool has_cycle(const Graph& graph) { return graph.order.size() < graph.before.size(); }

[[noreturn]] void refuse_cycle(const Plan& plan, const Graph& graph, const Index& makers) {
  std::vector<bool> ordered(plan.steps.size());
  for (const StepId id : graph.order) ordered[index(id)] = true;
  // Every step left out waits for another that was, so walking back must come round.
  const auto back = [&](std::size_t from) {
    return index(std::ranges::find_if(graph.before[from], [&](Edge edge) {
                   return !ordered[index(edge.step)];
                 })->step);
  };
  auto first =
      static_cast<std::size_t>(std::find(ordered.begin(), ordered.end(), false) - ordered.begin());
  for (std::vector<bool> seen(ordered.size()); !seen[first]; first = back(first))
    seen[first] = true;

  std::string text = "these steps wait for each other in a cycle:";
  std::size_t at = first;
  do {
    const std::size_t next = back(at);
    const auto& inputs = plan.steps[at].inputs;
    const auto file = std::ranges::find_if(inputs, [&](const std::string& input) {
      return maker_of(input, at, makers) == static_cast<StepId>(next);
    });
    text += fmt::format("\n  '{}' waits for '{}'", plan.steps[at].path, plan.steps[next].path);
    if (file != inputs.end()) text += fmt::format(", which makes {}", *file);
    at = next;
  } while (at != first);
  throw Refusal(text, "remove one of these dependencies or inputs");
}

// A step that runs alone may read and write what it never declared, so it keeps its place among all
// the steps of its task.
Edges with_alone_edges(const Plan& plan, Edges before, const std::vector<Task>& tasks) {
  for (const Task& task : tasks) {
    std::optional<StepId> last_alone;
    std::vector<StepId> since;
    for (const StepId id : task.steps) {
      if (last_alone && last_alone != id) before[index(id)].push_back({*last_alone});
      if (!plan.step(id).request.alone) {
        since.push_back(id);
        continue;
      }
      for (const StepId earlier : std::exchange(since, {})) before[index(id)].push_back({earlier});
      last_alone = id;
    }
  }
  return before;
}

// Each step's position in the graph's order.
std::vector<std::size_t> places_in(const Graph& graph) {
  std::vector<std::size_t> place(graph.order.size());
  for (std::size_t i = 0; i < place.size(); ++i) place[index(graph.order[i])] = i;
  return place;
}

// Where tasks disagree with each other or with what was declared, the declared order wins.
Graph order_alone_steps(const Plan& plan, const Graph& declared) {
  Graph graph = connect(with_alone_edges(plan, declared.before, plan.tasks));
  if (!has_cycle(graph)) return graph;
  const auto place = places_in(declared);
  auto tasks = plan.tasks;
  for (Task& task : tasks) {
    std::ranges::sort(task.steps, {}, [&](StepId id) { return place[index(id)]; });
  }
  return connect(with_alone_edges(plan, declared.before, tasks));
}

// What a step was seen to read may not hold for its next run, so such an edge gives way to the
// rest: if they make a cycle, only those that agree with the order so far are kept.
Graph with_observed_edges(const Plan& plan, const Graph& declared, Edges& causes) {
  const Index paths = index_paths(plan);
  const auto place = places_in(declared);
  for (const bool forward_only : {false, true}) {
    Edges before = declared.before;
    Edges spreading = causes;
    for (std::size_t i = 0; i < before.size(); ++i) {
      for (const auto& path : plan.steps[i].read_from) {
        const auto maker = paths.find(path);
        if (maker == paths.end() || (forward_only && place[index(maker->second)] >= place[i]))
          continue;
        before[i].push_back(spreading[i].emplace_back(Edge{maker->second, false}));
      }
    }
    if (Graph graph = connect(std::move(before)); !has_cycle(graph)) {
      causes = std::move(spreading);
      return graph;
    }
  }
  return declared;
}

void mark_finished(const Plan& plan, const Edges& causes, Graph& graph) {
  graph.finished.resize(plan.steps.size());
  graph.rerun_reason.resize(plan.steps.size());
  for (const StepId id : graph.order) {
    const std::size_t i = index(id);
    if (plan.steps[i].finished.is_null()) {
      graph.rerun_reason[i] = plan.steps[i].rerun_reason;
      continue;
    }
    const auto cause = std::ranges::find_if(
        causes[i], [&](Edge edge) { return !graph.finished[index(edge.step)]; });
    graph.finished[i] = cause == causes[i].end();
    if (graph.finished[i]) continue;
    graph.rerun_reason[i] =
        fmt::format("'{}', which it depends on, is to run", plan.step(cause->step).path);
  }
}

void check_inputs(const Plan& plan, const Graph& graph, const Index& makers,
                  const std::function<bool(const std::string&)>& exists) {
  std::unordered_set<std::string_view> asked;  // many steps read one file, on slow storage
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    if (graph.finished[i]) continue;
    for (const auto& file : plan.steps[i].inputs) {
      if (maker_of(file, i, makers) || !asked.insert(file).second || exists(file)) continue;
      throw Refusal(fmt::format("step '{}' reads {}, which does not exist and which no step makes",
                                plan.steps[i].path, file),
                    "correct the name, or declare the file as an output of the step that makes it");
    }
  }
}

}  // namespace

Graph build_graph(const Plan& plan, const std::function<bool(const std::string&)>& exists) {
  const Index makers = index_makers(plan);
  auto [causes, before] = declared_edges(plan, makers);
  for (std::size_t i = 0; i < before.size(); ++i) {
    before[i].insert(before[i].end(), causes[i].begin(), causes[i].end());
  }
  Graph graph = connect(std::move(before));
  if (has_cycle(graph)) refuse_cycle(plan, graph, makers);
  if (std::ranges::any_of(plan.steps, [](const Step& step) { return step.request.alone; })) {
    graph = order_alone_steps(plan, graph);
  }
  if (std::ranges::any_of(plan.steps, [](const Step& step) { return !step.read_from.empty(); })) {
    graph = with_observed_edges(plan, graph, causes);
  }
  mark_finished(plan, causes, graph);
  check_inputs(plan, graph, makers, exists);
  return graph;
}

std::vector<Seconds> path_lengths(const Graph& graph, std::vector<Seconds> durations) {
  for (auto id = graph.order.rbegin(); id != graph.order.rend(); ++id) {
    Seconds rest = 0;
    for (const Edge edge : graph.after[index(*id)]) {
      rest = std::max(rest, durations[index(edge.step)]);
    }
    durations[index(*id)] = rest + (graph.finished[index(*id)] ? 0 : durations[index(*id)]);
  }
  return durations;
}

std::vector<Seconds> guess_missing(const std::vector<std::optional<Seconds>>& durations) {
  std::vector<Seconds> known;
  for (const auto& duration : durations) {
    if (duration) known.push_back(*duration);
  }
  const auto middle = known.begin() + std::ssize(known) / 2;
  std::ranges::nth_element(known, middle);
  const Seconds guess = known.empty() ? 1 : *middle;
  std::vector<Seconds> all;
  all.reserve(durations.size());
  for (const auto& duration : durations) all.push_back(duration.value_or(guess));
  return all;
}

}  // namespace watchbill
