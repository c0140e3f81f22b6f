#include "record/run_state.hpp"

#include <algorithm>

namespace watchbill {
namespace {

std::optional<bool> is_pass(const std::optional<std::string>& word) {
  return word ? std::optional(*word == "pass") : std::nullopt;
}

// Returns whether the step passed.
bool take_verdict(StepRecord& step, const Verdict& verdict) {
  step.verdict = {.executed = is_pass(verdict.execution).value_or(true),
                  .baseline = is_pass(verdict.baseline),
                  .properties = is_pass(verdict.properties),
                  .cf = is_pass(verdict.cf),
                  .traceback = verdict.traceback.value_or(""),
                  .baseline_diffs = verdict.baseline_diffs.value_or(Json()),
                  .memory = verdict.memory.value_or(OwnMemory()),
                  .pictures = verdict.pictures.value_or(Verdict::Texts()),
                  .unwatched = verdict.unwatched.value_or(Verdict::Texts()),
                  .set_aside = verdict.set_aside.value_or(Verdict::Texts())};
  const char* fault = !step.verdict.executed             ? "failed"
                      : step.verdict.baseline == false   ? "differs from its baseline"
                      : step.verdict.properties == false ? "failed its property checks"
                      : step.verdict.cf == false         ? "failed its CF check"
                                                         : "";
  step.error = verdict.error.value_or(fault);
  return *fault == '\0';
}

std::vector<std::size_t> positions_below(std::size_t limit, std::vector<std::size_t> positions) {
  std::erase_if(positions, [&](std::size_t position) { return position >= limit; });
  return positions;
}

}  // namespace

const char* stage_name(Stage stage) {
  constexpr std::array names{"pending", "running", "pass", "fail", "blocked", "interrupted"};
  return names[static_cast<std::size_t>(stage)];
}

bool RunState::apply(Seconds seconds, const events::Any& event) {
  now = std::max(now, seconds);
  const auto* record = step_of(event);
  if (record == nullptr && events::step_of(event) != nullptr) return false;
  if (record != nullptr && record->settled() && !events::is<events::LeaseClosed>(event))
    return true;
  // The kinds that have no `take` change nothing here.
  std::visit(
      [&, this](const auto& each) {
        if constexpr (requires { this->take(each); }) {
          take(each);
        } else if constexpr (requires { this->take(0, each); }) {
          take(record - steps.data(), each);
        }
      },
      event);
  return true;
}

void RunState::take(const events::RunStarted& event) {
  constexpr int most_cores = 1 << 16;  // on a node; more can only be a damaged stream
  about = event;
  suite = event.suite;
  work_dir = event.work_dir;
  record_dir = event.record_dir;
  began = now;
  for (const auto& node : event.nodes) {
    const int count = std::clamp(node.cores, 0, most_cores);
    node_by_name_[node.name] = nodes.size();
    nodes.push_back({.name = node.name,
                     .cores = count,
                     .gpus = node.gpus,
                     .memory = node.memory_mib,
                     .holders = std::vector<int>(count)});
    cores += count;
    memory += node.memory_mib;
  }
  steps.reserve(event.steps.size());
  for (const auto& step : event.steps) {
    step_by_path_[step.path] = steps.size();
    steps.push_back({.path = step.path,
                     .name = step.name,
                     .log = step.log.value_or(""),
                     .target_cores = step.target_cores});
    if (step.before) steps.back().before = positions_below(event.steps.size(), *step.before);
    ++counts_[static_cast<std::size_t>(Stage::pending)];
  }
  for (const auto& task : event.tasks) {
    const auto members = positions_below(steps.size(), task.steps);
    tasks.push_back({task.path, task.log.value_or(""), members, members.size()});
    for (const auto step : members) steps[step].tasks.push_back(tasks.size() - 1);
    if (members.empty()) settled_tasks.push_back(tasks.size() - 1);
  }
}

void RunState::take(const events::Waiting& event) {
  for (const auto& [path, reason] : event.reasons) {
    const auto found = step_by_path_.find(path);
    if (found != step_by_path_.end()) steps[found->second].waiting = reason;
  }
}

void RunState::take(const events::MemoryUsed& event) {
  const auto found = node_by_name_.find(event.node);
  if (found == node_by_name_.end()) return;
  usage_now().used += event.used_mib - std::exchange(nodes[found->second].used, event.used_mib);
}

void RunState::take(const events::NodeLost& event) {
  const auto found = node_by_name_.find(event.node);
  if (found != node_by_name_.end()) nodes[found->second].lost = event.reason;
  take(events::MemoryUsed{.node = event.node, .used_mib = 0});
}

void RunState::take(const events::RunInterrupted& event) { interruption = event.reason; }

void RunState::take(const events::RunFinished& event) {
  end(interruption.empty() && !event.signal ? Ending::finished : Ending::interrupted);
}

void RunState::take(std::size_t step, const events::StepSkipped& event) {
  steps[step].skipped = event.reason;
  move(step, take_verdict(steps[step], event.verdict) ? Stage::pass : Stage::fail);
}

void RunState::take(std::size_t step, const events::StepBlocked& event) {
  steps[step].cause = event.why;
  steps[step].error = event.reason;
  move(step, Stage::blocked);
}

void RunState::take(std::size_t step, const events::StepStarted& event) {
  auto& record = steps[step];
  record.nodes = event.nodes;
  record.cores = event.cores;
  record.gpus = event.gpus;
  record.booked = event.memory;
  record.declared = event.memory_declared;
  record.rerun_reason = event.rerun_reason.value_or("");
  record.start = now;
  move(step, Stage::running);
  for (const auto& share : event.shares) book(step, std::nullopt, share);
}

void RunState::take(std::size_t step, const events::StepFinished& event) {
  auto& record = steps[step];
  const auto& status = event.status;
  const bool sound = take_verdict(record, event.verdict);
  if (status != "succeeded" && sound) {
    record.verdict.executed = false;
    if (record.error.empty()) record.error = status;
  }
  record.duration = event.duration.value_or(now - record.start.value_or(now));
  record.peak = event.peak_memory_mib;
  record.own_peak = event.own_peak_memory_mib;
  record.cause = event.cause.value_or("");
  move(step, status == "terminated"           ? Stage::interrupted
             : status == "succeeded" && sound ? Stage::pass
                                              : Stage::fail);
}

void RunState::move(std::size_t step, Stage stage) {
  auto& record = steps[step];
  --counts_[static_cast<std::size_t>(record.stage)];
  ++counts_[static_cast<std::size_t>(stage)];
  record.stage = stage;
  if (stage == Stage::running) {
    running.insert(step);
    return;
  }
  running.erase(step);
  if (record.start) record.end = now;
  release_all(step, false);
  for (const auto task : record.tasks) {
    if (--tasks[task].unsettled == 0) settled_tasks.push_back(task);
  }
}

void RunState::end(Ending how) {
  ending = how;
  while (!running.empty()) {
    auto& record = steps[*running.begin()];
    record.duration = now - *record.start;
    record.error = "was still running when the run ended";
    move(*running.begin(), Stage::interrupted);
  }
}

void RunState::mark_killed() { end(Ending::killed); }

const StepRecord* RunState::step_of(const events::Any& event) const {
  const auto* path = events::step_of(event);
  return path == nullptr ? nullptr : find_step(*path);
}

const StepRecord* RunState::find_step(const std::string& path) const {
  const auto found = step_by_path_.find(path);
  return found == step_by_path_.end() ? nullptr : &steps[found->second];
}

std::int64_t RunState::settled() const {
  return std::ssize(steps) - count(Stage::pending) - count(Stage::running);
}

std::optional<Seconds> RunState::time_left() const {
  if (!about.time_left || ending != Ending::none) return std::nullopt;
  return std::max(0.0, *about.time_left - now);
}

Path RunState::locate(const std::string& recorded) const {
  const auto then = about.work_dir + '/';
  return work_dir / (recorded.starts_with(then) ? recorded.substr(then.size()) : recorded);
}

}  // namespace watchbill
