// The closing summary of a run.
#include <fmt/format.h>

#include <algorithm>

#include "base/command.hpp"
#include "record/passages.hpp"
#include "record/results.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

using Texts = std::vector<std::string>;

void add_rows(Lines& lines, const char* label, Texts texts, Tone tone = Tone::faint) {
  constexpr std::size_t most = 10;
  if (texts.size() > most + 1) {
    texts[most] = fmt::format("and {} more", texts.size() - most);
    texts.resize(most + 1);
  }
  for (auto& text : texts) {
    lines.push_back({{fmt::format("  {:<12}", std::exchange(label, "")), tone}, std::move(text)});
  }
}

Line headline(const RunState& run) {
  const auto earlier = std::ranges::count_if(run.steps, [](const StepRecord& step) {
    return step.stage == Stage::pass && !step.skipped.empty();
  });
  auto text = fmt::format(": {} of {} passed", run.count(Stage::pass),
                          count_of(std::ssize(run.steps), "step"));
  if (earlier > 0) text += fmt::format(" ({} already complete)", earlier);
  for (const auto& [stage, label] :
       {std::pair(Stage::fail, "failed"), std::pair(Stage::blocked, "blocked"),
        std::pair(Stage::interrupted, "interrupted"), std::pair(Stage::pending, "not started")}) {
    if (run.count(stage) > 0) text += fmt::format(", {} {}", run.count(stage), label);
  }
  if (run.ending == Ending::killed) return {{"KILLED", Tone::bad}, text};
  if (run.ending == Ending::interrupted) return {{"INTERRUPTED", Tone::warning}, text};
  return {run.passed() ? Phrase("PASS", Tone::good) : Phrase("FAIL", Tone::bad), text};
}

std::string describe_cost(const PoolCost& cost) {
  auto text = fmt::format("{} in {}; {} to start, {} to stop, {:.1f} core-seconds idle",
                          count_of(cost.pieces, "piece"), count_of(cost.leases, "lease"),
                          format_duration(cost.start_seconds), format_duration(cost.stop_seconds),
                          cost.idle_core_seconds);
  if (cost.core_seconds > 0)
    text += " (" + percent(cost.idle_core_seconds / cost.core_seconds) + ")";
  if (cost.workers_lost > 0) text += "; " + count_of(cost.workers_lost, "worker") + " lost";
  return text;
}

Texts picture_folders(const RunState& run) {
  std::map<Path, int> counts;
  for (const auto& step : run.steps) {
    for (const auto& picture : step.verdict.pictures) ++counts[run.locate(picture).parent_path()];
  }
  Texts texts;
  for (const auto& [folder, count] : counts) {
    texts.push_back(fmt::format("{} in {}", count, folder.string()));
  }
  return texts;
}

}  // namespace

Lines summary_lines(const RunState& run) {
  std::map<Stage, Texts> paths;
  Texts memory;
  Texts advice;
  for (const auto& step : run.steps) {
    if (step.stage != Stage::pass) paths[step.stage].push_back(step.path);
    if (const auto found = memory_advice(step); found && !found->flag.empty()) {
      memory.push_back(found->text);
    }
    if (!step.lease) continue;
    for (const auto& text : step.lease->advice) advice.push_back(step.path + ": " + text);
  }
  Lines lines{headline(run)};
  add_rows(lines, "failed", paths[Stage::fail], Tone::bad);
  add_rows(lines, "blocked", paths[Stage::blocked], Tone::warning);
  add_rows(lines, "interrupted", paths[Stage::interrupted], Tone::warning);
  if (run.nodes.empty()) {
    add_rows(lines, "wall time", {format_duration(run.now) + "; nothing was left to run"});
  } else {
    add_rows(lines, "wall time",
             {fmt::format("{}, of which {} to start", format_duration(run.now),
                          format_duration(run.began))});
    add_rows(lines, "allocation",
             {fmt::format("{}; {} of its core time was booked", describe_allocation(run),
                          percent(run.core_use()))});
  }
  if (const auto cost = pool_cost(run); cost.leases > 0) {
    add_rows(lines, "pool", {describe_cost(cost)});
  }
  add_rows(lines, "memory", memory, Tone::warning);
  add_rows(lines, "advice", advice, Tone::warning);
  add_rows(lines, "pictures", picture_folders(run));
  add_rows(lines, "results", {results_path(run).string()});
  add_rows(lines, "report",
           {shell_words({"watchbill", "report", run.suite, "-w", run.record_dir.string()})});
  if (run.ending != Ending::finished) {
    add_rows(lines, "to resume", {"run the same command again; finished steps are kept"});
  }
  return lines;
}

}  // namespace watchbill
