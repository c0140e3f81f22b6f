#include "record/results.hpp"

#include <fmt/format.h>

#include "record/text.hpp"

namespace watchbill {
namespace {

constexpr int schema_version = 1;

Json word(std::optional<bool> passed) { return passed ? Json(*passed ? "pass" : "fail") : Json(); }
Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json task_result(const RunState& run, const TaskRecord& task, TaskOutcome outcome) {
  Json result;
  result["path"] = task.path;
  result["status"] = stage_name(outcome.stage);
  result["execution"] = word(outcome.executed);
  result["baseline"] = word(outcome.baseline);
  result["elapsed_seconds"] = outcome.stage == Stage::pending ? Json() : Json(outcome.elapsed);
  result["log"] = unless_empty(task.log);
  result["baseline_diffs"] = std::move(outcome.baseline_diffs);
  auto& names = result["steps_to_run"] = Json::array();
  for (const auto step : task.steps) names.push_back(run.steps[step].name);
  return result;
}

// Markdown shows what is between backticks as it stands, given more of them than the text holds.
std::string code(const std::string& text) {
  std::string fence = "`";
  while (text.find(fence) != std::string::npos) fence += '`';
  const auto* pad = fence.size() > 1 ? " " : "";
  return fence + pad + harmless(text) + pad + fence;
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

Json step_result(const StepRecord& step) {
  const auto advice = memory_advice(step);
  Json result;
  result["path"] = step.path;
  result["status"] = stage_name(step.settled() ? step.stage : Stage::pending);
  result["node"] = step.nodes.empty() ? Json() : Json(step.nodes.front());
  result["elapsed_seconds"] = step.end ? Json(step.duration) : Json();
  result["peak_memory_mib"] = or_null(step.peak);
  result["declared_memory_mib"] = or_null(step.declared);
  result["error"] = unless_empty(step.error);
  result["cause"] = unless_empty(step.cause);
  result["skipped"] = unless_empty(step.skipped);
  result["log"] = unless_empty(step.log);
  result["memory_flag"] = advice ? unless_empty(advice->flag) : Json();
  result["suggested_memory_mib"] = advice ? Json(advice->declare) : Json();
  if (step.lease) {
    PoolCost cost;
    cost.add(*step.lease);
    auto& pool = result["pool"] = step.lease->cost ? Json(*step.lease->cost) : Json::object();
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
  auto text = fmt::format("### {} suite\n", code(run.suite));
  text += fmt::format("- Work directory: {}\n", code(run.work_dir));
  for (const auto& [name, value] : run.about.provenance.items()) {
    if (value.is_string()) text += fmt::format("- {}: {}\n", name, code(value.get<std::string>()));
  }
  std::map<std::string, std::string> faults;
  for (const auto& task : run.tasks) {
    const auto outcome = outcome_of(run, task);
    if (outcome.stage == Stage::pass) continue;
    const bool differs = outcome.executed == true && outcome.baseline == false;
    faults[outcome.stage == Stage::pending ? "Not finished"
           : differs                       ? "Differ from the baseline"
                                           : "Failed"] +=
        fmt::format("  - {}\n{}", code(task.path), diff_lines(outcome.baseline_diffs));
  }
  if (faults.empty()) text += "- Result: All tests passed\n";
  for (const auto& [heading, lines] : faults) text += fmt::format("- {}:\n{}", heading, lines);
  write_atomically(run.record_dir / (run.suite + "_output_for_pr.md"), text);
}

}  // namespace watchbill
