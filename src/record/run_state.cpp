#include "record/run_state.hpp"

#include <algorithm>

#include "base/nesting.hpp"

namespace watchbill {
namespace {

using Text = std::string;

std::optional<bool> comparison(const Json& verdict, const char* name) {
  const auto said = optional_field<Text>(verdict, name);
  return said ? std::optional(*said == "pass") : std::nullopt;
}

// Returns whether the step passed.
bool take_verdict(StepRecord& step, const Json& verdict) {
  step.verdict = {.executed = comparison(verdict, "execution").value_or(true),
                  .baseline = comparison(verdict, "baseline"),
                  .properties = comparison(verdict, "properties"),
                  .traceback = field<Text>(verdict, "traceback"),
                  .baseline_diffs = part(verdict, "baseline_diffs"),
                  .memory = part(verdict, "memory"),
                  .pictures = field<std::vector<Text>>(verdict, "pictures"),
                  .unwatched = field<std::vector<Text>>(verdict, "unwatched"),
                  .set_aside = field<std::vector<Text>>(verdict, "set_aside")};
  const char* fault = !step.verdict.executed             ? "failed"
                      : step.verdict.baseline == false   ? "differs from its baseline"
                      : step.verdict.properties == false ? "failed its property checks"
                                                         : "";
  step.error = field<Text>(verdict, "error", fault);
  return *fault == '\0';
}

std::vector<std::size_t> positions(const Json& list, std::size_t limit) {
  std::vector<std::size_t> found;
  for (const auto& entry : list) {
    if (entry.get<std::size_t>() < limit) found.push_back(entry.get<std::size_t>());
  }
  return found;
}

}  // namespace

const char* stage_name(Stage stage) {
  constexpr std::array names{"pending", "running", "pass", "fail", "blocked", "interrupted"};
  return names[static_cast<std::size_t>(stage)];
}

bool RunState::apply(std::string_view kind, Seconds seconds, const Json& fields) {
  now = std::max(now, seconds);
  try {
    if (apply_to_run(kind, fields)) return true;
    const auto* step = step_of(fields);
    if (step != nullptr) apply_to_step(kind, step - steps.data(), fields);
    return step != nullptr;
  } catch (const Json::exception&) {
    return false;
  }
}

bool RunState::apply(const Json& event) {
  const auto& kind = part(event, "event");
  const auto& seconds = part(event, "seconds");
  return kind.is_string() && seconds.is_number() && !nested_beyond(event, deepest_json) &&
         apply(kind.get_ref<const std::string&>(), seconds.get<Seconds>(), event);
}

void RunState::begin(const Json& fields) {
  constexpr int most_cores = 1 << 16;  // on a node; more can only be a damaged stream
  for (const auto& [name, value] : fields.items()) {
    if (name != "steps" && name != "tasks") about[name] = value;
  }
  suite = field<Text>(fields, "suite");
  work_dir = field<Text>(fields, "work_dir");
  record_dir = field<Text>(fields, "record_dir");
  began = now;
  for (const auto& node : part(fields, "nodes")) {
    const int count = std::clamp(field<int>(node, "cores"), 0, most_cores);
    nodes.push_back({.name = field<Text>(node, "name"),
                     .cores = count,
                     .gpus = field<int>(node, "gpus"),
                     .memory = field<MiB>(node, "memory_mib"),
                     .holders = std::vector<int>(count)});
    node_by_name_[nodes.back().name] = nodes.size() - 1;
    cores += count;
    memory += nodes.back().memory;
  }
  const auto& listed = part(fields, "steps");
  steps.reserve(listed.size());
  for (const auto& step : listed) {
    steps.push_back({.path = field<Text>(step, "path"),
                     .name = field<Text>(step, "name"),
                     .log = field<Text>(step, "log"),
                     .before = positions(part(step, "before"), listed.size()),
                     .target_cores = field<std::int64_t>(step, "target_cores")});
    step_by_path_[steps.back().path] = steps.size() - 1;
    ++counts_[static_cast<std::size_t>(Stage::pending)];
  }
  for (const auto& task : part(fields, "tasks")) {
    auto members = positions(part(task, "steps"), steps.size());
    tasks.push_back({field<Text>(task, "path"), field<Text>(task, "log"), members, members.size()});
    for (const auto step : members) steps[step].tasks.push_back(tasks.size() - 1);
    if (members.empty()) settled_tasks.push_back(tasks.size() - 1);
  }
}

bool RunState::apply_to_run(std::string_view kind, const Json& fields) {
  if (kind == "run_started") {
    if (about.is_null()) begin(fields);
  } else if (kind == "waiting") {
    for (const auto& [path, reason] : part(fields, "reasons").items()) {
      const auto found = step_by_path_.find(path);
      if (found != step_by_path_.end()) steps[found->second].waiting = reason.get<Text>();
    }
  } else if (kind == "memory" || kind == "node_lost") {
    const auto found = node_by_name_.find(field<Text>(fields, "node"));
    if (found == node_by_name_.end()) return false;
    auto& node = nodes[found->second];
    if (kind == "node_lost") node.lost = field<Text>(fields, "reason", "lost");
    const auto used = field<MiB>(fields, "used_mib");
    usage_now().used += used - std::exchange(node.used, used);
  } else if (kind == "run_interrupted") {
    interruption = field<Text>(fields, "reason", "interrupted");
  } else if (kind == "run_finished") {
    const bool whole = interruption.empty() && part(fields, "signal").is_null();
    end(whole ? Ending::finished : Ending::interrupted);
  } else {
    return false;
  }
  return true;
}

void RunState::apply_to_step(std::string_view kind, std::size_t step, const Json& fields) {
  auto& record = steps[step];
  if (record.settled() && kind != "lease_closed") return;
  if (kind == "step_started") {
    start_step(step, fields);
  } else if (kind == "step_finished") {
    finish_step(step, fields);
  } else if (kind == "step_skipped") {
    record.skipped = field<Text>(fields, "reason", "already completed");
    move(step, take_verdict(record, part(fields, "verdict")) ? Stage::pass : Stage::fail);

  } else if (kind == "step_blocked") {
    record.cause = field<Text>(fields, "why");
    record.error = field<Text>(fields, "reason");
    move(step, Stage::blocked);
  } else {
    apply_to_lease(kind, step, fields);
  }
}

void RunState::start_step(std::size_t step, const Json& fields) {
  auto& record = steps[step];
  record.nodes = field<std::vector<Text>>(fields, "nodes");
  record.cores = field<int>(fields, "cores");
  record.gpus = field<int>(fields, "gpus");
  record.booked = field<MiB>(fields, "memory");
  record.declared = optional_field<MiB>(fields, "memory_declared");
  record.rerun_reason = field<Text>(fields, "rerun_reason");
  record.start = now;
  move(step, Stage::running);
  for (const auto& share : part(fields, "shares")) book(step, std::nullopt, share);
}

void RunState::finish_step(std::size_t step, const Json& fields) {
  auto& record = steps[step];
  const auto status = field<Text>(fields, "status");
  const bool sound = take_verdict(record, part(fields, "verdict"));
  if (status != "succeeded" && sound) {
    record.verdict.executed = false;
    if (record.error.empty()) record.error = status;
  }
  record.duration = field<Seconds>(fields, "duration", now - record.start.value_or(now));
  record.peak = optional_field<MiB>(fields, "peak_memory_mib");
  record.own_peak = field<MiB>(fields, "own_peak_memory_mib");
  record.cause = field<Text>(fields, "cause");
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

const StepRecord* RunState::step_of(const Json& event) const {
  const auto& path = part(event, "step");
  return path.is_string() ? find_step(path.get_ref<const Text&>()) : nullptr;
}

const StepRecord* RunState::find_step(const std::string& path) const {
  const auto found = step_by_path_.find(path);
  return found == step_by_path_.end() ? nullptr : &steps[found->second];
}

std::int64_t RunState::settled() const {
  return std::ssize(steps) - count(Stage::pending) - count(Stage::running);
}

std::optional<Seconds> RunState::time_left() const {
  const auto& left = part(about, "time_left");
  if (!left.is_number() || ending != Ending::none) return std::nullopt;
  return std::max(0.0, left.get<Seconds>() - now);
}

Path RunState::locate(const std::string& recorded) const {
  const auto then = field<Text>(about, "work_dir") + '/';
  return work_dir / (recorded.starts_with(then) ? recorded.substr(then.size()) : recorded);
}

}  // namespace watchbill
