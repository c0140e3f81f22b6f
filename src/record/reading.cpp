#include "record/reading.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/refusal.hpp"
#include "base/work_lock.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

// The directories may have been moved or copied, but not apart.
void relocate(RunState& run, const Path& stream) {
  const auto here =
      std::filesystem::weakly_canonical(std::filesystem::absolute(stream).parent_path());
  const auto way_up = run.work_dir.lexically_relative(run.record_dir);
  if (here != run.record_dir) run.work_dir = (here / way_up / "").lexically_normal().parent_path();
  run.record_dir = here;
}

RunReading fold(const Path& stream, Spans spans) {
  RunReading seen{RunState(spans)};
  auto& run = seen.run;
  read_last_run(stream, spans, std::bind_front(&RunState::apply, &run));
  relocate(run, stream);
  seen.other_owner = WorkLock::owner(run.record_dir);
  if (!seen.other_owner) seen.other_owner = WorkLock::owner(run.work_dir);
  return seen;
}

}  // namespace

Path find_stream(const Path& directory, const std::string& suite) {
  std::error_code problem;
  std::vector<std::pair<std::filesystem::file_time_type, std::string>> found;
  for (const auto& entry : std::filesystem::directory_iterator(directory, problem)) {
    const auto name = entry.path().filename().string();
    std::error_code vanished;
    if (name.ends_with(stream_suffix)) {
      found.emplace_back(entry.last_write_time(vanished),
                         name.substr(0, name.size() - stream_suffix.size()));
    }
  }
  if (problem) {
    throw Refusal(fmt::format("cannot read {}: {}", directory.string(), problem.message()),
                  "give a run's work directory with -w");
  }
  if (found.empty()) {
    if (!suite.empty() && std::filesystem::is_directory(suite, problem)) {
      throw Refusal(fmt::format("'{}' is a directory, and was taken for a suite's name", suite),
                    "give it as -w " + suite);
    }
    const auto owner = WorkLock::owner(directory);
    throw Refusal(fmt::format("no run has been recorded in {}", directory.string()),
                  owner ? *owner + " is setting one up or starting it; try again in a moment"
                        : "give a run's work directory with -w");
  }
  std::ranges::sort(found, std::greater());
  std::vector<std::string> names;
  for (const auto& [time, name] : found) {
    if (suite.empty() || suite == name || suite == name + ".pickle") {
      return stream_path(directory, name);
    }
    names.push_back(name);
  }
  throw Refusal(fmt::format("no run of '{}' has been recorded in {}", suite, directory.string()),
                "there are runs of " + some_of(names));
}

RunReading read_run(const Path& stream, Spans spans) {
  for (bool again = false;; again = true) {
    std::error_code gone;
    const auto size = std::filesystem::file_size(stream, gone);
    auto seen = fold(stream, spans);
    auto& run = seen.run;
    const bool held = seen.other_owner && run.about.owner == *seen.other_owner;
    if (held) seen.other_owner.reset();
    if (run.ending != Ending::none) return seen;
    if (held) {
      if (run.about.origin) run.now = std::max(run.now, unix_now() - *run.about.origin);
      return seen;
    }
    // A run that ended while we read has let go of its lock too, but its stream has grown.
    if (again || size == std::filesystem::file_size(stream, gone)) {
      run.mark_killed();
      return seen;
    }
  }
}

const char* state_name(const RunState& run) {
  if (run.ending == Ending::finished) return run.passed() ? "passed" : "failed";
  if (run.ending == Ending::none) return "running";
  return run.ending == Ending::killed ? "killed" : "interrupted";
}

}  // namespace watchbill
