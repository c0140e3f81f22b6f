#include <fmt/format.h>

#include "record/outcomes.hpp"
#include "record/text.hpp"
#include "report/findings.hpp"
#include "report/formats.hpp"

namespace watchbill {
namespace {

// Fit for an attribute or an element. XML cannot hold control characters even as references.
std::string xml(std::string_view text) {
  std::string escaped;
  for (const auto line : lines_of(text)) {
    if (!escaped.empty()) escaped += "&#10;";
    for (const char letter : harmless(line)) {
      if (std::string_view("<>&\"").find(letter) == std::string_view::npos) {
        escaped += letter;
      } else {
        escaped += fmt::format("&#{};", static_cast<int>(letter));
      }
    }
  }
  return escaped;
}

std::string outcome(const RunState& run, const StepRecord& step) {
  switch (step.stage) {
    case Stage::pass:
      return {};
    case Stage::fail:
      return fmt::format(R"(<failure message="{}">{}</failure>)", xml(step.error),
                         xml(failure_details(run, step)));
    case Stage::blocked:
      // One that no failure explains, as for want of time, must not leave CI green.
      return fmt::format(R"(<{} message="{}"/>)", step.cause == "blocked" ? "skipped" : "error",
                         xml(step.error));
    default:
      return fmt::format(R"(<error message="did not finish: {}"/>)", stage_name(step.stage));
  }
}

}  // namespace

std::string junit_xml(const RunState& run) {
  std::string cases;
  int errors = 0;
  int skipped = 0;
  for (const auto& step : run.steps) {
    const auto inside = outcome(run, step);
    errors += inside.starts_with("<error") ? 1 : 0;
    skipped += inside.starts_with("<skipped") ? 1 : 0;
    cases +=
        fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                    xml(step.tasks.empty() ? run.suite : run.tasks[step.tasks.front()].path),
                    xml(step.path), time_taken(run, step), inside);
  }
  const auto totals =
      fmt::format(R"(name="{}" tests="{}" failures="{}" errors="{}" time="{:.3f}")", xml(run.suite),
                  run.steps.size(), run.count(Stage::fail), errors, run.now);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
      "  <testsuite {0} skipped=\"{1}\">\n{2}  </testsuite>\n</testsuites>\n",
      totals, skipped, cases);
}

}  // namespace watchbill
