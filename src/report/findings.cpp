#include "report/findings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "record/outcomes.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

using Findings = std::vector<Finding>;

void find_mishaps(const RunState& run, Findings& found) {
  std::vector<std::string> failed;
  for (const auto& step : run.steps) {
    if (step.stage == Stage::fail) failed.push_back(step.path);
  }
  if (!failed.empty()) {
    const auto blocked = run.count(Stage::blocked);
    found.push_back(
        {"bad", "failures",
         fmt::format("{} failed: {}.{}", count_of(std::ssize(failed), "step"), some_of(failed),
                     blocked > 0 ? fmt::format(" {} more could not run.", blocked) : "")});
  } else if (run.count(Stage::blocked) > 0) {
    found.push_back(
        {"bad", "steps", count_of(run.count(Stage::blocked), "step") + " could not run."});
  }
  if (run.ending == Ending::killed || run.ending == Ending::interrupted) {
    found.push_back(
        {"bad", "steps",
         fmt::format("The run was {} with {} unfinished. Run it again to resume.",
                     run.ending == Ending::killed ? "killed" : "interrupted",
                     count_of(run.count(Stage::pending) + run.count(Stage::interrupted), "step"))});
  }
  std::vector<std::string> lost;
  for (const auto& node : run.nodes) {
    if (!node.lost.empty()) lost.push_back(fmt::format("{} ({})", node.name, node.lost));
  }
  if (!lost.empty())
    found.push_back({"bad", "timeline", "Nodes were lost: " + some_of(lost) + "."});
}

void find_limit(const RunState& run, const CriticalPath& path, Findings& found) {
  if (path.length <= 0) return;
  const auto& longest = run.steps[std::ranges::max(
      path.steps, {}, [&](std::size_t step) { return time_taken(run, run.steps[step]); })];
  auto text = fmt::format("{} is {} of the critical path", longest.path,
                          percent(time_taken(run, longest) / path.length));
  // More nodes shorten the path itself only where a step on it got less than it asked for.
  const auto narrow = std::ranges::find_if(
      path.steps, [&](std::size_t step) { return run.steps[step].short_of_target(); });
  const double ceiling = std::max(1.0, run.now / (run.began + path.length));
  if (run.about.mode == "serial") {
    text += ". This run was serial; `watchbill parallel` runs independent steps together.";
  } else if (narrow == path.steps.end()) {
    text += fmt::format(", and more nodes can give at most {:.1f}x.", ceiling);
  } else {
    text += fmt::format(". More nodes may shorten that path: {} ran on less than it asked for.",
                        run.steps[*narrow].path);
  }
  found.push_back({"note", "critical", text});
}

void find_idleness(const RunState& run, Findings& found) {
  const auto most = std::ranges::max(run.usage, {}, &Usage::cores).cores;
  if (most == 0) return;
  auto text = fmt::format("Steps held {} of the allocation's core time", percent(run.core_use()));
  if (most < run.cores) text += fmt::format(", and at most {} of its {} cores", most, run.cores);
  if (run.began > run.now / 10) {
    text += fmt::format("; setting up and starting the nodes took {} of the run",
                        percent(run.began / run.now));
  }
  found.push_back({run.core_use() < 0.5 ? "warning" : "note", "timeline", text + "."});
}

void find_pool_cost(const RunState& run, Findings& found) {
  const auto cost = pool_cost(run);
  if (cost.core_seconds <= 0) return;
  const double idle = cost.idle_core_seconds / cost.core_seconds;
  found.push_back(
      {idle > 0.5 || cost.workers_lost > 0 ? "warning" : "note", "pool",
       fmt::format(
           "The pool ran {} in {}. It took {} to start and stop, and its workers were idle {} of "
           "the time{}.",
           count_of(cost.pieces, "piece"), count_of(cost.leases, "lease"),
           format_duration(cost.start_seconds + cost.stop_seconds), percent(idle),
           cost.workers_lost > 0 ? "; it lost " + count_of(cost.workers_lost, "worker") : "")});
}

void find_wrong_memory(const RunState& run, Findings& found) {
  for (const auto* flag : {"too_low", "too_high"}) {
    std::vector<std::pair<MiB, std::string>> wrong;
    for (const auto& step : run.steps) {
      if (auto advice = memory_advice(step); advice && advice->flag == flag) {
        wrong.emplace_back(std::abs(step.declared.value_or(0) - advice->declare), advice->text);
      }
    }
    if (wrong.empty()) continue;
    auto text = std::ranges::max(wrong).second + ".";
    if (wrong.size() > 1)
      text += fmt::format(" {} steps in all are flagged like this.", wrong.size());
    found.push_back({"warning", "memory", text});
  }
}

}  // namespace

Seconds time_taken(const RunState& run, const StepRecord& step) {
  return step.start ? step.end.value_or(run.now) - *step.start : 0;
}

CriticalPath critical_path(const RunState& run) {
  std::vector<std::size_t> order;
  for (std::size_t step = 0; step < run.steps.size(); ++step) {
    if (run.steps[step].start) order.push_back(step);
  }
  if (order.empty()) return {};
  // A step starts after all that it waits for, so this order is topological.
  std::ranges::stable_sort(order, {}, [&](std::size_t step) { return *run.steps[step].start; });
  std::vector<Seconds> length(run.steps.size());
  std::vector<std::optional<std::size_t>> previous(run.steps.size());
  for (const auto step : order) {
    Seconds longest = 0;
    for (const auto earlier : run.steps[step].before) {
      if (length[earlier] <= longest) continue;
      longest = length[earlier];
      previous[step] = earlier;
    }
    length[step] = longest + time_taken(run, run.steps[step]);
  }
  std::optional last = std::ranges::max(order, {}, [&](std::size_t step) { return length[step]; });
  CriticalPath path{.length = length[*last]};
  for (; last; last = previous[*last]) path.steps.push_back(*last);
  std::ranges::reverse(path.steps);
  return path;
}

std::vector<Finding> findings(const RunState& run, const CriticalPath& path) {
  Findings found;
  find_mishaps(run, found);
  if (run.ending == Ending::none) {
    found.push_back({"note", "steps", "The run was still going when this report was written."});
  } else if (run.confirmed) {
    found.push_back({"note", "steps",
                     fmt::format("The latest run, at {}, found every step complete. The verdicts "
                                 "are its own; the times are from the last run that did work.",
                                 *run.confirmed)});
  } else if (path.steps.empty() && run.passed()) {
    found.push_back({"note", "steps", "Every step was already complete, so this run ran none."});
  }
  find_limit(run, path, found);
  find_wrong_memory(run, found);
  find_idleness(run, found);
  find_pool_cost(run, found);
  return found;
}

}  // namespace watchbill
