#include "check/check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/lenient.hpp"
#include "base/refusal.hpp"
#include "check/tracer.hpp"

namespace watchbill::check {
namespace {

using Steps = std::vector<bool>;

bool any(const Steps& steps) { return std::ranges::find(steps, true) != steps.end(); }

Steps choose(const Plan& plan, const std::vector<std::string>& names) {
  Steps chosen(plan.steps.size(), names.empty());
  for (const auto& name : names) {
    bool found = false;
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (plan.steps[i].path == name || plan.steps[i].name == name) chosen[i] = found = true;
    }
    if (!found) {
      throw Refusal(fmt::format("the suite runs no step '{}'", name),
                    "give a step's name, or its path in the work directory");
    }
  }
  return chosen;
}

std::optional<std::string> reason_to_pass_over(const Step& step) {
  if (step.request.alone) return "task_parallelism_allowed=False";
  if (step.cached()) return "cached";
  return std::nullopt;
}

Graph graph_of(const Plan& plan) {
  // A missing input is left to fail its own step, so that the others are still checked.
  return build_graph(plan, [](const std::string& /*path*/) { return true; });
}

// Without the edges that only keep a step that runs alone in its place.
Graph declared_graph(Plan plan) {
  for (Step& step : plan.steps) step.request.alone = false;
  return graph_of(plan);
}

Steps steps_to_run(const Plan& plan, const Graph& declared, const Steps& chosen) {
  Steps to_run(chosen.size());
  for (auto id = declared.order.rbegin(); id != declared.order.rend(); ++id) {
    const std::size_t i = index(*id);
    const auto runs = [&](Edge edge) -> bool { return to_run[index(edge.step)]; };
    to_run[i] = (chosen[i] && !reason_to_pass_over(plan.steps[i])) ||
                (!declared.finished[i] && std::ranges::any_of(declared.after[i], runs));
  }
  return to_run;
}

// The steps that may have failed only because they ran before a step that they read from, and the
// steps that those blocked.
Steps worth_another_try(const Graph& graph, const Trial& trial, const Violations& violations) {
  Steps again(violations.size());
  for (const StepId id : graph.order) {
    const std::size_t i = index(id);
    const auto too_early = [](const Violation& each) { return each.rule == "undeclared_read"; };
    const auto retried = [&](Edge edge) -> bool { return again[index(edge.step)]; };
    again[i] = !trial.failures()[i].empty() && (std::ranges::any_of(violations[i], too_early) ||
                                                std::ranges::any_of(graph.before[i], retried));
  }
  return again;
}

std::vector<std::string> gaps_in(const Entries& seen, const std::string& failure) {
  std::vector<std::string> gaps;
  if (!failure.empty()) gaps.push_back(failure);
  for (const auto& entry : seen) {
    if (entry.kind == "unchecked") gaps.push_back(entry.subject);
  }
  const auto watched = [](const NotebookEntry& entry) { return entry.kind == "watched"; };
  if (gaps.empty() && std::ranges::none_of(seen, watched))
    gaps.emplace_back("its code never began");
  return gaps;
}

StepReport step_report(const Step& step, std::vector<Violation> violations,
                       std::vector<std::string> gaps) {
  StepReport report{step.path, unix_now(), "skipped", reason_to_pass_over(step)};
  if (report.reason) return report;
  const auto harms = [](const Violation& each) { return each.kept_in_order != true; };
  report.status = std::ranges::any_of(violations, harms) ? "fail"
                  : gaps.empty()                         ? "pass"
                                                         : "unchecked";
  report.files_checked = gaps.empty();
  report.violations = std::move(violations);
  report.unchecked = std::move(gaps);
  return report;
}

CheckReport whole_report(std::vector<StepReport> steps) {
  const bool passed = std::ranges::all_of(steps, [](const StepReport& step) {
    return step.status == "pass" || step.status == "skipped";
  });
  return {check_version, passed, std::move(steps)};
}

}  // namespace

CheckReport check_steps(const Interpreter& python, const Plan& plan, const Runner& runner,
                        const CheckOptions& options) {
  const Steps chosen = choose(plan, options.steps);
  const Graph graph = graph_of(plan);
  const auto obstacle = tracing_obstacle();
  const Steps to_run = steps_to_run(plan, declared_graph(plan), chosen);
  Violations violations(chosen.size());
  std::vector<std::vector<std::string>> gaps(chosen.size());

  // It is the tracer that keeps steps out of the user's own directory.
  if (any(to_run) && (!obstacle || options.throwaway)) {
    Trial trial(python, plan, graph, options.scratch, options.throwaway, !obstacle, to_run);
    trial.run(runner, to_run, false);
    violations = find_violations(plan, graph, trial.seen());
    if (const Steps again = worth_another_try(graph, trial, violations);
        any(again) && std::ranges::count(to_run, true) > 1) {
      trial.run(runner, again, true);
      violations = find_violations(plan, graph, trial.seen());
    }
    for (std::size_t i = 0; i < gaps.size(); ++i) {
      gaps[i] = gaps_in(trial.seen()[i], trial.failures()[i]);
    }
  }

  std::vector<StepReport> steps;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (!chosen[i]) continue;
    if (obstacle) {
      gaps[i].push_back(fmt::format(
          "{}, because {}",
          options.throwaway ? "stray_write, undeclared_read, parallelism, and all that C libraries "
                              "and subprocesses do"
                            : "any rule: it cannot be run without changing this work directory",
          *obstacle));
    }
    steps.push_back(step_report(plan.steps[i], std::move(violations[i]), std::move(gaps[i])));
  }
  return whole_report(std::move(steps));
}

void store_report(const Path& work_dir, const CheckReport& report) {
  const Path file = work_dir / "watchbill_check.json";
  const auto earlier =
      read_leniently<CheckReport>(Json::parse(read_file(file).value_or(""), nullptr, false));
  auto steps = report.steps;
  std::set<std::string> checked;
  for (const auto& step : steps) checked.insert(step.path);
  for (const auto& step : earlier.steps) {
    if (earlier.version == check_version && !checked.contains(step.path)) steps.push_back(step);
  }
  write_atomically(file, json_text(whole_report(std::move(steps)), 2) + '\n');
}

}  // namespace watchbill::check
