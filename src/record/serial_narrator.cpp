// The messages that users of `polaris serial` know. They go task by task and step by step, while
// events do not (every finished step is skipped at once), so a cursor walks the suite and waits at
// the first step that has not settled.
#include <fmt/format.h>

#include "record/narrator.hpp"
#include "record/task_logs.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

Phrase passed(bool yes) { return yes ? Phrase("PASS", Tone::good) : Phrase("FAIL", Tone::bad); }
Phrase ran(bool yes) { return yes ? Phrase("SUCCESS", Tone::good) : Phrase("ERROR", Tone::bad); }

Line entry(int indent, std::string_view label, Phrase value) {
  return {fmt::format("{:{}}{:<18}", "", indent, label), std::move(value)};
}
Line of_step(std::string_view label, Phrase value) { return entry(10, label, std::move(value)); }
Line of_task(std::string_view label, Phrase value) { return entry(2, label, std::move(value)); }
Line remark(const std::string& text) { return {"          " + text}; }

std::string describe_memory(const StepRecord& step) {
  const OwnMemory& own = step.verdict.memory;
  const auto peak = own.peak_mib ? own.peak_mib : step.peak;
  if (!peak) return {};
  auto text = "peak " + format_size(*peak);
  if (const auto held = own.held_mib) text += ", held after " + format_size(*held);
  if (const auto child = own.largest_subprocess_mib; child > 0) {
    text += ", subprocess peak " + format_size(*child);
  }
  return text;
}

class SerialNarrator : public Narrator {
 public:
  SerialNarrator(const RunState& run, Terminal& terminal, bool quiet)
      : run_(run), terminal_(terminal), quiet_(quiet) {}

  void tell(const events::Any& event) override {
    const auto* step = run_.step_of(event);
    if (const auto mishap = describe_mishap(event); !mishap.empty()) {
      terminal_.print({{{"warning: ", Tone::warning}, mishap}});
    } else if (const auto* lease = std::get_if<events::LeaseOpened>(&event)) {
      note({of_step("pool:", describe_lease(*lease))});
    }
    advance();
    // A step that another needs may run ahead of its own task.
    if (events::is<events::StepStarted>(event) && step != announced_) announce(*step, step->path);
    if (events::is<events::StepFinished>(event) && !told_.contains(step)) conclude(*step);
    if (events::is<events::RunFinished>(event)) close_run();
  }

 private:
  void advance() {
    const bool over = run_.ending != Ending::none;
    while (task_ < run_.tasks.size()) {
      const auto& task = run_.tasks[task_];
      if (!task_named_ && !over) open_task(task);
      while (position_ < task.steps.size()) {
        const auto& step = run_.steps[task.steps[position_]];
        if (step.stage == Stage::running && announced_ != &step) announce(step, step.name);
        if (!step.settled() && !over) return;
        ++position_;
        if (!step.settled() || (step.stage == Stage::blocked && task_failed_)) continue;
        if (announced_ != &step) announce(step, step.name);
        task_failed_ = task_failed_ || !step.verdict.executed;
        conclude(step);
      }
      close_task(task);
    }
  }

  void open_task(const TaskRecord& task) {
    task_named_ = true;
    terminal_.print({{{task.path, Tone::strong}}});
  }

  void announce(const StepRecord& step, const std::string& name) {
    announced_ = &step;
    Lines lines{{serial_heading(name)}};
    if (!step.rerun_reason.empty() && !told_.contains(&step)) {
      lines.push_back(of_step("running again:", step.rerun_reason));
    }
    note(lines);
  }

  void conclude(const StepRecord& step) {
    announced_ = nullptr;
    const bool again = !told_.insert(&step).second;
    const auto& verdict = step.verdict;
    const bool fresh = !again && step.skipped.empty() && step.stage != Stage::blocked;
    Lines lines;
    if (step.stage == Stage::blocked) {
      lines.push_back(of_step("not run:", step.error));
    } else if (step.stage == Stage::interrupted) {
      lines.push_back(of_step("execution:", {"INTERRUPTED", Tone::warning}));
    } else if (fresh || !verdict.executed) {
      lines.push_back(of_step("execution:", ran(verdict.executed)));
    } else {
      lines.push_back(remark(step.skipped.empty() ? "already completed" : step.skipped));
    }
    if (verdict.properties)
      lines.push_back(of_step("property checks:", passed(*verdict.properties)));
    if (verdict.cf) lines.push_back(of_step("CF compliance:", passed(*verdict.cf)));
    if (verdict.baseline) lines.push_back(of_step("baseline comp.:", passed(*verdict.baseline)));
    for (const auto& each : verdict.unwatched) lines.push_back(of_step("not watched:", each));
    if (fresh) {
      for (const auto& note : verdict.set_aside) lines.push_back(of_step("note:", note));
      lines.push_back(of_step("runtime:", clock_time(step.duration)));
      if (auto text = describe_memory(step); !text.empty())
        lines.push_back(of_step("memory:", text));
    }
    // Read the log's end before our own lines join it.
    const auto failure = step.stage == Stage::fail && !again ? failure_lines(run_, step) : Lines{};
    note(lines);
    terminal_.print(failure);
  }

  void close_task(const TaskRecord& task) {
    const auto outcome = outcome_of(run_, task);
    if (outcome.stage != Stage::pending) {
      if (!task_named_) open_task(task);
      Lines lines{of_task("task execution:", ran(*outcome.executed))};
      if (outcome.baseline) lines.push_back(of_task("baseline comp.:", passed(*outcome.baseline)));
      if (outcome.cf) lines.push_back(of_task("CF compliance:", passed(*outcome.cf)));
      if (outcome.stage == Stage::fail && !task.log.empty())
        lines.push_back({"  see: " + task.log});
      lines.push_back(of_task("task runtime:", clock_time(outcome.elapsed)));
      terminal_.print(lines);
    }
    ++task_;
    position_ = 0;
    task_named_ = task_failed_ = false;
    append_verdict(run_, task);
  }

  void close_run() {
    Lines lines{Line{}};
    for (auto& line : summary_lines(run_)) lines.push_back(std::move(line));
    if (!run_.tasks.empty()) lines.insert(lines.end(), {Line{}, Line{"Task Runtimes:"}});
    std::int64_t failures = 0;
    for (const auto& task : run_.tasks) {
      const auto outcome = outcome_of(run_, task);
      failures += outcome.stage == Stage::fail ? 1 : 0;
      lines.push_back({clock_time(outcome.elapsed) + " ",
                       outcome.stage == Stage::pending ? Phrase("----", Tone::warning)
                                                       : passed(outcome.stage == Stage::pass),
                       " " + task.path});
    }
    lines.push_back({"Total runtime: " + clock_time(run_.now)});
    if (failures > 0) {
      lines.push_back({passed(false), ": " + count_of(failures, "task") + " failed, see above."});
    } else if (run_.passed()) {
      lines.push_back({passed(true), ": All passed successfully!"});
    }
    terminal_.print(lines);
  }

  // Lines about a step go to its task's log, and unless we are quiet to the terminal.
  void note(const Lines& lines) {
    if (!quiet_) terminal_.print(lines);
    if (task_ == run_.tasks.size()) return;
    std::string text;
    for (const auto& line : lines) text += plain_text(line) + '\n';
    append_to_log(run_, run_.tasks[task_], text);
  }

  const RunState& run_;
  Terminal& terminal_;
  bool quiet_;
  std::size_t task_ = 0;
  std::size_t position_ = 0;
  bool task_named_ = false;
  bool task_failed_ = false;
  const StepRecord* announced_ = nullptr;
  std::set<const StepRecord*> told_;
};

}  // namespace

std::unique_ptr<Narrator> serial_narrator(const RunState& run, Terminal& terminal, bool quiet) {
  return std::make_unique<SerialNarrator>(run, terminal, quiet);
}

}  // namespace watchbill
