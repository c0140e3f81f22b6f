#include "check/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "check/violations.hpp"

namespace watchbill::check {
namespace {

struct Words {
  std::string message;
  std::string fix;
};

std::string relative_to(const std::string& directory, const std::string& path) {
  return path != directory && is_within(path, directory) ? path.substr(directory.size() + 1) : path;
}

// As a Python literal, which JSON's is for any path.
std::string literal(const std::string& text) { return json_text(text); }

std::string declaration_for(const Plan& plan, const Step& writer, const std::string& path) {
  const std::string directory = directory_of(plan, writer);
  const std::string wait = fmt::format("self.add_dependency(step) with the step {}", writer.path);
  if (path == directory) return "add " + wait;
  const std::string inside = relative_to(plan.work_dir, path);
  const std::string input = fmt::format(
      "self.add_input_file({}={})", inside == path ? "target" : "work_dir_target", literal(inside));
  if (std::ranges::find(writer.outputs, path) != writer.outputs.end()) return "add " + input;
  return fmt::format("add {} here and self.add_output_file({}) to {}, or {}", input,
                     literal(relative_to(directory, path)), writer.path, wait);
}

Words memory_words(const Step& step, const NotebookEntry& entry) {
  const char* holder = step.request.pool ? "has a process that " : "";
  if (!entry.peak) {
    return {fmt::format("{}{}", holder, entry.text.value_or("")), "declare more memory="};
  }
  return {fmt::format("{}reaches {}, above the {} declared for it", holder,
                      format_size(*entry.peak), format_size(*entry.limit)),
          step.request.pool ? "declare more memory=, or fewer workers to share it"
                            : "declare more memory=, or hold less at once"};
}

Words words_for(const Plan& plan, const Step& step, const NotebookEntry& entry) {
  const std::string& rule = entry.kind;
  const std::string& subject = entry.subject;
  const std::string& action = entry.action;
  const std::string did = fmt::format("{} {}", action, relative_to(plan.work_dir, subject));
  const bool in_piece = entry.piece.has_value();
  const bool in_tool = entry.program.has_value();
  if (entry.fix) return {did, *entry.fix};
  if (rule == "working_directory") {
    if (action == "changes directory to") {
      return {did, "use paths from self.work_path(), and give a subprocess cwd="};
    }
    const std::string home = directory_of(plan, step);
    const std::string name = Path(subject).lexically_relative(home);
    return {fmt::format("{} {} by way of the working directory", action, literal(name)),
            fmt::format("{} self.work_path({}){}", in_piece ? "pass the piece" : "use",
                        literal(name), in_tool ? ", or give the subprocess cwd=" : "")};
  }
  if (rule == "stray_write") {
    return {did + ", which is not in its directory or among its outputs",
            "write under self.work_path() or self.temporary_directory(), or declare it with "
            "self.add_output_file()"};
  }
  if (rule == "undeclared_read") {
    const Step& writer = plan.steps.at(*entry.writer);
    return {fmt::format("{}, which {} writes, and does not wait for that step", did, writer.path),
            declaration_for(plan, writer, subject)};
  }
  if (rule == "logging") {
    return {did, in_tool    ? "run it with wb.here().run(argv), which logs its output"
                 : in_piece ? "use wb.here().logger"
                            : "use self.logger"};
  }
  if (rule == "parallelism") {
    const int busy = *entry.busy;
    return {fmt::format("keeps {} threads or processes busy, more than its cores", busy),
            fmt::format("size the work by len(wb.here().cores), or declare {}={}",
                        in_piece ? "cores_per_worker" : "cores", busy)};
  }
  return memory_words(step, entry);
}

std::string violation_text(const Violation& violation) {
  std::string text = fmt::format("  {}: {}\n", violation.rule, violation.message);
  if (violation.file) text += fmt::format("    at {}:{}\n", *violation.file, *violation.line);
  return text + fmt::format("    fix: {}\n", violation.fix);
}

}  // namespace

bool is_rule(const std::string& kind) {
  constexpr std::array rules = {"global_state",    "working_directory", "stray_write",
                                "undeclared_read", "logging",           "parallelism",
                                "memory"};
  return std::ranges::find(rules, kind) != rules.end();
}

Violation describe_violation(const Plan& plan, const Step& step, const NotebookEntry& entry) {
  const auto words = words_for(plan, step, entry);
  std::string who = entry.piece ? fmt::format("the piece {}", *entry.piece) : "the step";
  if (entry.program) who = fmt::format("{}, run by {},", *entry.program, who);
  Violation violation{.rule = entry.kind,
                      .subject = entry.subject,
                      .message = fmt::format("{} {}", who, words.message),
                      .fix = words.fix,
                      .piece = entry.piece};
  if (entry.at) {
    violation.file = entry.at->file;
    violation.line = entry.at->line;
  }
  if (entry.writer) violation.writer = plan.steps.at(*entry.writer).path;
  return violation;
}

std::string step_text(const StepReport& step) {
  constexpr int most_of_a_rule = 5;
  std::string text = fmt::format("{:<10}{}", step.status, step.path);
  if (step.reason) text += fmt::format(" ({})", *step.reason);
  text += '\n';
  std::map<std::string, int> counts;
  std::map<std::string, int> harmless;
  for (const auto& violation : step.violations) {
    if (violation.kept_in_order == true) {
      if (++harmless[violation.rule] == 1)
        text +=
            fmt::format("  note: {}; its task's steps will keep their order\n", violation.message);
    } else if (++counts[violation.rule] <= most_of_a_rule) {
      text += violation_text(violation);
    }
  }
  for (const auto& [rule, count] : counts) {
    if (count <= most_of_a_rule) continue;
    text += fmt::format("  {}: {} more, which --json lists\n", rule, count - most_of_a_rule);
  }
  for (const auto& gap : step.unchecked) text += fmt::format("  not checked: {}\n", gap);
  return text;
}

std::string report_text(const CheckReport& report) {
  std::string text;
  std::map<std::string, int> counts;
  for (const auto& step : report.steps) {
    text += step_text(step);
    ++counts[step.status];
  }
  text += fmt::format("{}: {} of {} passed", report.passed ? "PASS" : "FAIL", counts["pass"],
                      count_of(std::ssize(report.steps), "step"));
  if (counts["fail"] > 0) text += fmt::format(", {} broke a rule", counts["fail"]);
  if (counts["unchecked"] > 0) text += fmt::format(", {} not fully checked", counts["unchecked"]);
  if (counts["skipped"] > 0) text += fmt::format(", {} passed over", counts["skipped"]);
  return text + '\n';
}

}  // namespace watchbill::check
