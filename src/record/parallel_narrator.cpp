// On a terminal, a few lines redrawn in place, under a line for each thing worth keeping. In a
// batch log, a plain line for everything.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "record/narrator.hpp"
#include "record/task_logs.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

// On a terminal, more routine lines than this would only scroll failures away.
constexpr std::size_t most_routine_lines = 60;
constexpr std::size_t most_running_shown = 8;
constexpr Seconds redraw_interval = 0.2;
constexpr Seconds log_interval = 60;

std::string describe_unwatched(const StepRecord& step) {
  const auto& unwatched = step.verdict.unwatched;
  return unwatched.empty() ? "" : fmt::format("; not watched: {}", fmt::join(unwatched, ", "));
}

class ParallelNarrator : public Narrator {
 public:
  ParallelNarrator(const RunState& run, Terminal& terminal, bool quiet)
      : run_(run), terminal_(terminal), quiet_(quiet) {}

  void tell(const events::Any& event) override {
    if (events::is<events::RunStarted>(event)) {
      open();
    } else if (events::is<events::RunFinished>(event)) {
      terminal_.show({});
      terminal_.print({Line{}});
      terminal_.print(summary_lines(run_));
    } else if (const auto mishap = describe_mishap(event); !mishap.empty()) {
      say({"warning", Tone::warning}, mishap);
    } else if (const auto* step = run_.step_of(event)) {
      tell_of_step(*step, event);
    }
    while (verdicts_ < run_.settled_tasks.size()) {
      append_verdict(run_, run_.tasks[run_.settled_tasks[verdicts_++]]);
    }
  }

  void tick() override {
    if (quiet_ || run_.now < next_progress_) return;
    next_progress_ = run_.now + (live_ ? redraw_interval : log_interval);
    const auto columns = live_ ? Terminal::size().columns : std::string::npos;
    auto lines = progress_lines(run_, columns);
    for (auto& line : running_lines(run_, most_running_shown, columns)) {
      lines.push_back(std::move(line));
    }
    live_ ? terminal_.show(lines) : terminal_.print(lines);
  }

 private:
  void open() {
    live_ = terminal_.interactive() &&
            std::ranges::none_of(run_.steps, [](const auto& step) { return step.log.empty(); });
    next_progress_ = live_ ? 0 : run_.now + log_interval;
    if (quiet_ || run_.nodes.empty()) return;
    terminal_.print({{{run_.suite, Tone::strong},
                      fmt::format(": {} on {}", count_of(std::ssize(run_.steps), "step"),
                                  describe_allocation(run_))}});
  }

  void tell_of_step(const StepRecord& step, const events::Any& event) {
    const bool finished = events::is<events::StepFinished>(event);
    if (finished) {
      for (const auto& note : step.verdict.set_aside) say({"note", Tone::warning}, note);
    }
    const auto gaps = describe_unwatched(step);
    if (step.stage == Stage::fail && (finished || events::is<events::StepSkipped>(event))) {
      terminal_.print(failure_lines(run_, step));
    } else if (events::is<events::StepStarted>(event)) {
      if (!step.rerun_reason.empty()) routine("rerun", step.path + ": " + step.rerun_reason);
      if (!live_) routine("start", step.path + ": " + describe_work(step));
    } else if (const auto* lease = std::get_if<events::LeaseOpened>(&event)) {
      routine("lease", step.path + ": " + describe_lease(*lease));
    } else if (events::is<events::StepSkipped>(event)) {
      if (!live_ || !gaps.empty()) routine("skip", step.path + ": " + step.skipped + gaps);
    } else if (events::is<events::StepBlocked>(event)) {
      routine({"blocked", Tone::warning}, step.path + ": " + step.error);
    } else if (finished && step.stage == Stage::interrupted) {
      routine({"stopped", Tone::warning}, step.path);
    } else if (finished) {
      if (live_ && run_.steps.size() > most_routine_lines && gaps.empty()) return;
      routine({"pass", Tone::good},
              fmt::format("{}: {}{}{}", step.path, format_duration(step.duration),
                          step.lease ? ", " + count_of(step.lease->done, "piece") : "", gaps));
    }
  }

  void routine(const Phrase& label, const std::string& text) {
    if (quiet_) return;
    if (!live_ || ++routine_lines_ <= 3 * most_routine_lines) say(label, text);
  }

  void say(const Phrase& label, const std::string& text) {
    terminal_.print({{{clock_time(run_.now), Tone::faint},
                      {fmt::format(" {:<7} ", label.text), label.tone},
                      text}});
  }

  const RunState& run_;
  Terminal& terminal_;
  bool quiet_;
  bool live_ = false;
  Seconds next_progress_ = 0;
  std::size_t routine_lines_ = 0;
  std::size_t verdicts_ = 0;
};

}  // namespace

std::unique_ptr<Narrator> parallel_narrator(const RunState& run, Terminal& terminal, bool quiet) {
  return std::make_unique<ParallelNarrator>(run, terminal, quiet);
}

}  // namespace watchbill
