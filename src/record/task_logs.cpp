#include "record/task_logs.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "record/outcomes.hpp"

namespace watchbill {
namespace {

constexpr std::string_view task_label = "POLARIS TASK: ";

}  // namespace

void withdraw_verdict(const RunState& run, const TaskRecord& task) {
  constexpr off_t longest_verdict = 96;
  if (task.log.empty()) return;
  const auto path = run.locate(task.log);
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) return;
  const auto doing = "cannot update " + path.string();
  const auto from = std::max<off_t>(0, lseek(file.get(), 0, SEEK_END) - longest_verdict);
  std::string end(longest_verdict, '\0');
  end.resize(checked(pread(file.get(), end.data(), end.size(), from), doing));
  if (const auto found = end.rfind(task_label); found != std::string::npos) {
    checked(ftruncate(file.get(), from + static_cast<off_t>(found)), doing);
  }
}

void append_to_log(const RunState& run, const TaskRecord& task, std::string_view text) {
  if (task.log.empty()) return;
  const auto path = run.locate(task.log);
  const auto open_log = [&] {
    return open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  };
  try {
    Descriptor file(open_log());
    if (!file) {
      std::filesystem::create_directories(path.parent_path());
      file = Descriptor(checked(open_log(), "opening"));
    }
    write_all(file.get(), text);
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot write " + path.string());
  }
}

void append_verdict(const RunState& run, const TaskRecord& task) {
  const auto outcome = outcome_of(run, task);
  if (outcome.stage == Stage::pending) return;
  // Property checks have no line of their own, so their failure counts against the task.
  const bool passed = *outcome.executed && std::ranges::none_of(task.steps, [&](std::size_t step) {
    return run.steps[step].verdict.properties == false;
  });
  auto text = fmt::format("{}{}\n", task_label, passed ? "PASS" : "FAIL");
  if (outcome.baseline) {
    text += fmt::format("POLARIS BASELINE: {}\n", *outcome.baseline ? "PASS" : "FAIL");
  }
  if (outcome.cf) text += fmt::format("POLARIS CF COMPLIANCE: {}\n", *outcome.cf ? "PASS" : "FAIL");
  append_to_log(run, task, text);
}

}  // namespace watchbill
