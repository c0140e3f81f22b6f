#include "record/passages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "record/text.hpp"

namespace watchbill {

std::string describe_allocation(const RunState& run) {
  int gpus = 0;
  for (const auto& node : run.nodes) gpus += node.gpus;
  return fmt::format("{}, {}, {}{}", count_of(std::ssize(run.nodes), "node"),
                     count_of(run.cores, "core"), gpus > 0 ? count_of(gpus, "GPU") + ", " : "",
                     format_size(run.memory));
}

std::string describe_work(const StepRecord& step) {
  if (const auto& lease = step.lease) {
    auto text = fmt::format("{}/{} pieces", lease->done, lease->submitted);
    if (lease->failed > 0) text += fmt::format(" ({} failed)", lease->failed);
    return step.settled() ? text : text + ", " + count_of(lease->workers, "worker");
  }
  return fmt::format("{}{} on {}", count_of(step.cores, "core"),
                     step.gpus > 0 ? " and " + count_of(step.gpus, "GPU") : "",
                     some_of(step.nodes));
}

Lines progress_lines(const RunState& run, std::size_t columns) {
  const auto& held = run.usage.back();
  Line facts{{fmt::format("{}/{} done", run.settled(), run.steps.size()), Tone::strong},
             fmt::format("{} running", run.count(Stage::running))};
  if (const auto failed = run.count(Stage::fail); failed > 0) {
    facts.emplace_back(fmt::format("{} failed", failed), Tone::bad);
  }
  facts.emplace_back(fmt::format("{}/{} cores", held.cores, run.cores));
  facts.emplace_back(fmt::format("{} of {}", format_size(held.used), format_size(run.memory)));
  facts.emplace_back(clock_time(run.now));
  if (const auto left = run.time_left()) facts.emplace_back(clock_time(*left) + " left");

  constexpr std::string_view gap = " | ";
  Lines lines;
  std::size_t taken = 0;
  for (auto& fact : facts) {
    if (lines.empty() || taken + gap.size() + fact.text.size() >= columns) {
      lines.emplace_back();
      taken = 0;
    } else {
      lines.back().emplace_back(std::string(gap), Tone::faint);
      taken += gap.size();
    }
    taken += fact.text.size();
    lines.back().push_back(std::move(fact));
  }
  return lines;
}

Lines running_lines(const RunState& run, std::size_t most, std::size_t columns) {
  std::vector<const StepRecord*> steps;
  steps.reserve(run.running.size());
  for (const auto step : run.running) steps.push_back(&run.steps[step]);
  // Leases come first: they have progress to show.
  std::ranges::stable_sort(steps, {},
                           [](auto* step) { return std::pair(!step->lease, *step->start); });
  steps.resize(std::min(steps.size(), most));

  constexpr std::size_t other_columns = 30;
  constexpr std::size_t narrowest = 12;
  std::size_t width = 0;
  for (const auto* step : steps) width = std::max(width, columns_of(harmless(step->path)));
  width = std::min(width, std::max(columns, other_columns + narrowest) - other_columns);
  Lines lines;
  for (const auto* step : steps) {
    // A path's end says more than its start.
    auto path = harmless(step->path);
    while (columns_of(path) > width && path.find('/', 4) != std::string::npos) {
      path = "..." + path.substr(path.find('/', 4));
    }
    path = clipped(path, width);
    lines.push_back({"  " + path + std::string(width - columns_of(path), ' '),
                     {"  " + clock_time(run.now - *step->start) + "  ", Tone::faint},
                     describe_work(*step)});
  }
  if (run.running.size() > steps.size()) {
    lines.push_back(
        {{fmt::format("  and {} more", run.running.size() - steps.size()), Tone::faint}});
  }
  return lines;
}

Lines failure_lines(const RunState& run, const StepRecord& step) {
  Lines lines{{{"FAILED ", Tone::bad}, {step.path, Tone::strong}}};
  if (!step.skipped.empty()) {
    lines[0].emplace_back(" in an earlier run, and nothing has changed since");
  } else if (!step.nodes.empty()) {
    lines[0].emplace_back(
        fmt::format(" on {} after {}", some_of(step.nodes), format_duration(step.duration)));
  }
  for (const auto line : lines_of(step.error)) lines.push_back({"  ", std::string(line)});
  // With no log, the step has been writing to this terminal.
  if (!step.log.empty()) {
    const auto details = failure_details(run, step);
    for (const auto line : lines_of(details)) {
      lines.push_back({{"  | ", Tone::faint}, std::string(line)});
    }
    lines.push_back({{"  log:   ", Tone::faint}, run.locate(step.log).string()});
  }
  lines.push_back({{"  rerun: ", Tone::faint}, rerun_command(run, step)});
  return lines;
}

}  // namespace watchbill
