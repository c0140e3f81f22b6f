#include "record/status.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include "base/work_lock.hpp"
#include "record/passages.hpp"
#include "record/reading.hpp"
#include "record/results.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

constexpr int status_version = 1;
constexpr std::size_t most_listed = 12;

using Reason = std::function<std::string(const StepRecord&)>;

void add_section(Lines& lines, const Phrase& heading, const std::vector<const StepRecord*>& steps,
                 const Reason& reason) {
  if (steps.empty()) return;
  lines.insert(lines.end(), {Line{}, Line{heading}});
  for (const auto* step : steps | std::views::take(most_listed)) {
    lines.push_back({"  " + step->path, {": ", Tone::faint}, reason(*step)});
  }
  if (steps.size() > most_listed) {
    lines.push_back({{fmt::format("  and {} more; --json lists all", steps.size() - most_listed),
                      Tone::faint}});
  }
}

Lines status_lines(const RunReading& seen, std::size_t columns) {
  const auto& run = seen.run;
  Lines lines{{{run.suite, Tone::strong},
               fmt::format(": {}, started {} by {}", state_name(run),
                           run.about.start_time.value_or("?"), run.about.owner.value_or("?"))}};
  const auto add = [&](const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); };
  if (seen.other_owner) {
    add({{{*seen.other_owner + " now holds this directory: a new run may be starting",
           Tone::warning}}});
  }
  add(run.ending == Ending::none ? progress_lines(run, columns) : summary_lines(run));
  for (const auto& node : run.nodes) {
    if (!node.lost.empty()) add({{{"lost node " + node.name, Tone::bad}, ": " + node.lost}});
  }
  if (!run.running.empty()) {
    add({Line{}, {{"Running", Tone::strong}}});
    add(running_lines(run, most_listed, columns));
  }

  std::map<Stage, std::vector<const StepRecord*>> steps;
  for (const auto& step : run.steps) steps[step.stage].push_back(&step);
  const auto error = [](const StepRecord& step) { return step.error; };
  add_section(lines, {"Failed", Tone::bad}, steps[Stage::fail], [&](const StepRecord& step) {
    return step.log.empty() ? step.error
                            : fmt::format("{} (see {})", step.error, run.locate(step.log).string());
  });
  add_section(lines, {"Blocked", Tone::warning}, steps[Stage::blocked], error);
  // Steps held up by resources come first: they are the ones that a user can do something about.
  std::ranges::stable_partition(steps[Stage::pending],
                                [](const auto* step) { return !step->waiting.empty(); });
  add_section(lines, {run.ending == Ending::none ? "Waiting" : "Not started", Tone::strong},
              steps[Stage::pending], [&](const auto& step) { return why_waiting(run, step); });
  return lines;
}

Json step_status(const RunState& run, const StepRecord& step) {
  auto result = step_result(step);
  result.status = stage_name(step.stage);
  if (step.stage == Stage::running) result.elapsed_seconds = run.now - *step.start;
  Json entry = result;
  if (step.stage == Stage::pending) entry["waiting"] = why_waiting(run, step);
  if (const auto& lease = step.lease) {
    entry["workers"] = lease->workers;
    entry["pieces"] = {
        {"submitted", lease->submitted}, {"done", lease->done}, {"failed", lease->failed}};
  }
  return entry;
}

std::string status_json(const RunReading& seen) {
  const auto& run = seen.run;
  Json counts{{"total", run.steps.size()}};
  for (const auto stage : {Stage::pending, Stage::running, Stage::pass, Stage::fail, Stage::blocked,
                           Stage::interrupted}) {
    counts[stage_name(stage)] = run.count(stage);
  }
  const auto& held = run.usage.back();
  Json status{{"version", status_version},
              {"suite", run.suite},
              {"state", state_name(run)},
              {"owner", run.about.owner},
              {"other_owner", or_null(seen.other_owner)},
              {"start_time", run.about.start_time},
              {"elapsed_seconds", run.now},
              {"time_left_seconds", or_null(run.time_left())},
              {"counts", counts},
              {"cores", {{"total", run.cores}, {"booked", held.cores}}},
              {"memory_mib", {{"total", run.memory}, {"booked", held.booked}, {"used", held.used}}},
              {"pool", pool_cost(run)}};
  auto& lost = status["lost_nodes"] = Json::object();
  for (const auto& node : run.nodes) {
    if (!node.lost.empty()) lost[node.name] = node.lost;
  }
  auto& steps = status["steps"] = Json::array();
  for (const auto& step : run.steps) steps.push_back(step_status(run, step));
  return json_text(status) + '\n';
}

// Between taking the lock and its first event, a run may spend minutes starting its nodes.
void await_first_event(const Path& directory) {
  const auto recorded = [](const std::filesystem::directory_entry& entry) {
    return entry.path().string().ends_with(stream_suffix) && entry.file_size() > 0;
  };
  while (WorkLock::owner(directory) &&
         std::ranges::none_of(std::filesystem::directory_iterator(directory), recorded)) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace

void show_status(const StatusOptions& options) {
  if (options.watch) await_first_event(options.directory);
  Terminal terminal;
  std::string last_state;
  while (true) {
    const Seconds start = monotonic_now();
    const auto seen = read_run(find_stream(options.directory, options.suite), Spans::skip);
    const bool last = !options.watch || (seen.run.ending != Ending::none && !seen.other_owner);
    const auto columns = terminal.interactive() ? Terminal::size().columns : std::string::npos;
    if (options.json) {
      write_all(STDOUT_FILENO, status_json(seen));
    } else if (last) {
      terminal.show({});
      terminal.print(status_lines(seen, columns));
    } else if (terminal.interactive()) {
      terminal.show(status_lines(seen, columns));
    } else if (auto state = fmt::format("{} {}", seen.run.settled(), seen.run.running.size());
               state != std::exchange(last_state, state)) {
      terminal.print(status_lines(seen, columns));
      terminal.print({Line{}});
    }
    if (last) return;
    // A login node is shared: however long the stream, reading it takes a tenth of one core at
    // most.
    std::this_thread::sleep_for(
        std::chrono::duration<Seconds>(std::max(1.0, 9 * (monotonic_now() - start))));
  }
}

}  // namespace watchbill
