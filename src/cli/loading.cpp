#include "cli/loading.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include "base/refusal.hpp"

namespace watchbill {
namespace {

void mark_for_rerun(Plan& plan, const std::string& pattern) {
  const auto matches = [&](const std::string& text) {
    return text == pattern || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  bool found = false;
  for (Step& step : plan.steps) {
    if (step.cached() || !(matches(step.path) || matches(step.name))) continue;
    found = true;
    if (!step.finished.is_null()) step.rerun_reason = "--rerun asks for it";
    step.finished = nullptr;
    step.payload["rerun"] = true;
  }
  if (!found) {
    throw Refusal(
        fmt::format("--rerun '{}' matches no step of this run that is not cached", pattern),
        "give a step's name or path, or a glob in quotes such as 'plot_*'");
  }
}

}  // namespace

Plan load_plan(const Interpreter& python, const calls::LoadPlan& choice,
               const std::vector<std::string>& rerun) {
  Plan plan = read_plan(call_in_child(python, choice));
  for (const auto& pattern : rerun) mark_for_rerun(plan, pattern);
  return plan;
}

}  // namespace watchbill
