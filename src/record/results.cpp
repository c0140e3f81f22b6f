#include "record/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "record/text.hpp"

namespace watchbill {
namespace {

constexpr int schema_version = 1;

Nullable<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

struct TaskResult {
  std::string path, status;
  Nullable<std::string> log, execution, baseline;
  Nullable<Seconds> elapsed_seconds;
  Json baseline_diffs;
  std::vector<std::string> steps_to_run;
  FIELDS(TaskResult, path, status, log, execution, baseline, elapsed_seconds, baseline_diffs,
         steps_to_run)
};

TaskResult task_result(const RunState& run, const TaskRecord& task, TaskOutcome outcome) {
  TaskResult result{task.path, stage_name(outcome.stage), unless_empty(task.log)};
  if (outcome.executed) result.execution = *outcome.executed ? "pass" : "fail";
  if (outcome.baseline) result.baseline = *outcome.baseline ? "pass" : "fail";
  if (outcome.stage != Stage::pending) result.elapsed_seconds = outcome.elapsed;
  result.baseline_diffs = std::move(outcome.baseline_diffs);
  for (const auto step : task.steps) result.steps_to_run.push_back(run.steps[step].name);
  return result;
}

// Markdown shows what is between backticks as it stands, given more of them than the text holds.
std::string code(const std::string& text) {
  std::string fence = "`";
  while (text.find(fence) != std::string::npos) fence += '`';
  const auto* pad = fence.size() > 1 ? " " : "";
  return fence + pad + harmless(text) + pad + fence;
}

// "build_type" is shown as "Build type".
std::string label_of(std::string name) {
  std::ranges::replace(name, '_', ' ');
  if (!name.empty()) name[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
  return name;
}

std::string diff_lines(const Json& diffs) {
  const auto shown = [](const Json& norms, const char* name) {
    const Json norm = norms.contains(name) ? norms[name] : Json();
    if (norm.is_number()) return fmt::format("{:.3e}", norm.get<double>());
    return norm.is_string() ? harmless(norm.get<std::string>()) : "?";
  };
  std::string lines;
  for (const auto& [variable, norms] : diffs.items()) {
    if (norms.contains("linf") && norms["linf"] == 0) continue;
    lines += fmt::format("    - {}: l1={} l2={} linf={}\n", code(variable), shown(norms, "l1"),
                         shown(norms, "l2"), shown(norms, "linf"));
  }
  return lines;
}

}  // namespace

Path results_path(const RunState& run) { return run.record_dir / (run.suite + "_results.json"); }

StepResult step_result(const StepRecord& step) {
  StepResult result{.path = step.path,
                    .status = stage_name(step.settled() ? step.stage : Stage::pending),
                    .error = unless_empty(step.error),
                    .cause = unless_empty(step.cause),
                    .skipped = unless_empty(step.skipped),
                    .log = unless_empty(step.log),
                    .peak_memory_mib = step.peak,
                    .declared_memory_mib = step.declared};
  if (!step.nodes.empty()) result.node = step.nodes.front();
  if (step.end) result.elapsed_seconds = step.duration;
  if (const auto advice = memory_advice(step)) {
    result.memory_flag = unless_empty(advice->flag);
    result.suggested_memory_mib = advice->declare;
  }
  if (step.lease) {
    PoolCost cost;
    cost.add(*step.lease);
    Json& pool = result.pool.emplace(or_null(step.lease->cost));
    pool.update(Json(cost));
    pool.erase("leases");
    pool["engine"] = step.lease->engine;
  }
  return result;
}

void write_results(const RunState& run) {
  // One task or step a line: easy to grep, and no tree of the whole suite is ever built.
  const auto add = [](std::string& lines, const Json& entry) {
    lines.append(lines.empty() ? "\n    " : ",\n    ").append(json_text(entry));
  };
  std::string tasks;
  std::map<Stage, int> counts;
  for (const auto& task : run.tasks) {
    auto outcome = outcome_of(run, task);
    ++counts[outcome.stage];
    add(tasks, task_result(run, task, std::move(outcome)));
  }
  std::string steps;
  for (const auto& step : run.steps) add(steps, step_result(step));

  const auto& provenance = run.about.provenance;
  auto text = json_text({{"schema_version", schema_version},
                         {"suite", run.suite},
                         {"complete", run.ending == Ending::finished},
                         {"start_time", run.about.start_time},
                         {"elapsed_seconds", run.now},
                         {"summary",
                          {{"total", run.tasks.size()},
                           {"passed", counts[Stage::pass]},
                           {"failed", counts[Stage::fail]},
                           {"pending", counts[Stage::pending]}}},
                         {"provenance", provenance.is_null() ? Json::object() : provenance},
                         {"pool", pool_cost(run)}},
                        2);
  text.erase(text.rfind('\n'));
  text += fmt::format(",\n  \"tasks\": [{}\n  ],\n  \"steps\": [{}\n  ]\n}}\n", tasks, steps);
  write_atomically(results_path(run), text);
}

void write_output_for_pr(const RunState& run) {
  const auto& provenance = run.about.provenance;
  auto text =
      fmt::format("### {}{} suite\n", provenance.contains("polaris_version") ? "Polaris " : "",
                  code(run.suite));
  text += fmt::format("- Work directory: {}\n", code(run.work_dir));
  for (const auto& [name, value] : provenance.items()) {
    if (!value.is_string() || name == "work_directory") continue;
    text += fmt::format("- {}: {}\n", label_of(name), code(value.get<std::string>()));
  }
  std::map<std::string, std::string> faults;
  for (const auto& task : run.tasks) {
    const auto outcome = outcome_of(run, task);
    if (outcome.stage == Stage::pass) continue;
    const bool differs = outcome.executed == true && outcome.baseline == false;
    faults[outcome.stage == Stage::pending                   ? "Not finished"
           : differs                                         ? "Differ from the baseline"
           : outcome.executed == true && outcome.cf == false ? "Not CF compliant"
                                                             : "Failed"] +=
        fmt::format("  - {}\n{}", code(task.path), diff_lines(outcome.baseline_diffs));
  }
  if (faults.empty()) text += "- Result: All tests passed\n";
  for (const auto& [heading, lines] : faults) text += fmt::format("- {}:\n{}", heading, lines);
  write_atomically(run.record_dir / (run.suite + "_output_for_pr.md"), text);
}

}  // namespace watchbill
