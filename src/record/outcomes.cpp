#include "record/outcomes.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/command.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

// A non-finite norm is text. NaN outranks everything, so that it is never hidden.
std::pair<int, double> severity(const Json& norm) {
  if (norm.is_number()) return {0, norm.get<double>()};
  return {norm.is_null() ? -1 : norm == "NaN" ? 2 : 1, 0};
}

void merge_diffs(Json& largest, const Json& diffs) {
  if (!diffs.is_object()) return;
  for (const auto& [variable, norms] : diffs.items()) {
    for (const auto& [name, norm] : norms.items()) {
      auto& kept = largest[variable][name];
      if (severity(norm) > severity(kept)) kept = norm;
    }
  }
}

// Rounded up to a figure that a person would type.
MiB round_up(MiB size) {
  constexpr MiB least = 256;  // memory is sampled, so a brief step's peak can be missed
  const auto unit = std::max<MiB>(64, static_cast<MiB>(std::bit_floor<std::uint64_t>(size) / 4));
  return std::max(least, (size + unit - 1) / unit * unit);
}

std::string end_of_file(const Path& path) {
  constexpr off_t most_bytes = 8192;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const auto size = file ? lseek(file.get(), 0, SEEK_END) : 0;
  if (size <= 0) return {};
  std::string bytes(std::min(size, most_bytes), '\0');
  const auto got = pread(file.get(), bytes.data(), bytes.size(), size - std::ssize(bytes));
  bytes.resize(std::max<ssize_t>(got, 0));
  if (size > most_bytes && bytes.find('\n') + 1 < bytes.size()) {
    bytes.erase(0, bytes.find('\n') + 1);
  }
  return bytes;
}

}  // namespace

TaskOutcome outcome_of(const RunState& run, const TaskRecord& task) {
  TaskOutcome outcome;
  bool failed = false;
  bool executed = true;
  bool unfinished = false;
  for (const auto member : task.steps) {
    const auto& step = run.steps[member];
    // A shared step's time counts for the first task that has it.
    if (&run.tasks[step.tasks.front()] == &task) outcome.elapsed += step.duration;
    if (!step.settled() || step.stage == Stage::interrupted) {
      unfinished = true;
      continue;
    }
    failed = failed || step.stage != Stage::pass;
    executed = executed && step.verdict.executed;
    if (step.verdict.baseline) {
      outcome.baseline = outcome.baseline.value_or(true) && *step.verdict.baseline;
    }
    if (step.verdict.cf) outcome.cf = outcome.cf.value_or(true) && *step.verdict.cf;
    merge_diffs(outcome.baseline_diffs, step.verdict.baseline_diffs);
  }
  if (unfinished && (!failed || run.ending == Ending::none)) return {.elapsed = outcome.elapsed};
  outcome.stage = failed ? Stage::fail : Stage::pass;
  outcome.executed = executed && !unfinished;
  return outcome;
}

std::optional<MemoryAdvice> memory_advice(const StepRecord& step) {
  constexpr MiB worth_saving = 512;
  constexpr MiB least_share = 64;  // a brief piece's peak can be missed, and its share is a limit
  const auto& lease = step.lease;
  if (!step.peak) return std::nullopt;
  const MiB peak = std::max<MiB>(*step.peak, 0);
  // A lease's memory is divided evenly, so every share must hold its largest process.
  const MiB need =
      lease ? std::max(peak, std::max(step.own_peak, lease->worker_peak) * (lease->target + 1))
            : peak;
  const MiB least = lease ? least_share * (lease->target + 1) : 0;
  MemoryAdvice advice{.declare = round_up(std::max(least, need + need / 4))};
  const auto declared = step.declared ? "declared " + format_size(*step.declared) : "declared none";
  const auto say = [&](const char* flag, const std::string& happened, std::string_view bound) {
    advice.flag = flag;
    advice.text = fmt::format("{} {} and {}: declare {}{}", step.path, declared, happened, bound,
                              format_size(advice.declare));
  };
  const MiB limit = step.declared ? *step.declared - *step.declared / 20 : step.booked;
  if (step.cause == "memory" || (lease && lease->ran_out_of_memory)) {
    // It was stopped on the way up, so its true need is unknown.
    advice.declare = round_up(2 * std::max(need, step.declared.value_or(0)));
    say("too_low", "ran out of memory", "more, such as ");
  } else if (!lease && limit > 0 && peak > limit) {
    say("too_low", "used " + format_size(peak), "");
  } else if (step.declared && step.verdict.executed && *step.declared > 3 * need &&
             *step.declared - advice.declare >= worth_saving) {
    say("too_high", "used only " + format_size(peak), "");
  }
  return advice;
}

void PoolCost::add(const LeaseRecord& lease) {
  const auto cost = lease.cost.value_or(wire::LeaseCost());
  ++leases;
  start_seconds += cost.start_seconds;
  stop_seconds += cost.stop_seconds;
  core_seconds += cost.core_seconds;
  idle_core_seconds += cost.idle_core_seconds;
  workers_lost += lease.workers_lost;
  pieces += lease.done + lease.failed;
}

PoolCost pool_cost(const RunState& run) {
  PoolCost cost;
  for (const auto& step : run.steps) {
    if (step.lease) cost.add(*step.lease);
  }
  return cost;
}

std::string why_waiting(const RunState& run, const StepRecord& step) {
  std::vector<std::string> awaited;
  for (const auto earlier : step.before) {
    const auto& other = run.steps[earlier];
    if (!other.settled() || other.stage == Stage::interrupted) awaited.push_back(other.path);
  }
  if (!awaited.empty()) return "waits for " + some_of(awaited);
  return step.waiting.empty() ? "is ready, and waits its turn" : step.waiting;
}

std::string rerun_command(const RunState& run, const StepRecord& step) {
  return shell_words({"cd", (run.work_dir / step.path).string()}) + " && watchbill serial";
}

std::string serial_heading(const std::string& name) { return "  * step: " + name; }

std::string failure_details(const RunState& run, const StepRecord& step) {
  constexpr std::size_t most_lines = 20;
  const auto log = step.log.empty() ? "" : end_of_file(run.locate(step.log));
  auto logged = lines_of(log);
  // In a serial run the log is its task's, and what comes before the step's heading is not its own.
  const auto heading = std::find(logged.rbegin(), logged.rend(), serial_heading(step.name));
  logged.erase(logged.begin(), heading.base());
  const auto traceback = lines_of(step.verdict.traceback);
  std::vector<std::string_view> lines(
      logged.end() - static_cast<std::ptrdiff_t>(std::min(logged.size(), most_lines)),
      logged.end());
  if (!traceback.empty()) {
    // The log may hold all of a traceback, or the end of a long one. Show it whole, and once.
    const auto shown = std::ranges::search(logged, traceback);
    if (!shown.empty()) {
      lines.assign(std::min(shown.begin(), logged.end() - std::ssize(lines)), logged.end());
    } else {
      const std::set<std::string_view> repeated(traceback.begin(), traceback.end());
      std::erase_if(lines, [&](std::string_view line) { return repeated.contains(line); });
      lines.insert(lines.end(), traceback.begin(), traceback.end());
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace watchbill
