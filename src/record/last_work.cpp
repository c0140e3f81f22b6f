#include "record/last_work.hpp"

#include "record/reading.hpp"

namespace watchbill {

RunState read_last_work(const Path& stream) {
  auto today = read_run(stream, Spans::keep).run;
  const auto skipped = [](const StepRecord& step) { return !step.skipped.empty(); };
  if (today.ending != Ending::finished || !std::ranges::all_of(today.steps, skipped)) return today;

  std::map<std::string, events::StepSkipped> skips;
  read_last_run(stream, Spans::skip, [&](Seconds, const events::Any& event) {
    if (const auto* skip = std::get_if<events::StepSkipped>(&event)) skips[skip->step] = *skip;
  });

  RunState then;
  if (!read_last_working_run(stream, Spans::skip, std::bind_front(&RunState::apply, &then))) {
    return today;
  }
  auto opening = today.about;
  opening.nodes = then.about.nodes;
  opening.mode = then.about.mode;
  opening.start_time = then.about.start_time;
  RunState shown(Spans::keep);
  shown.apply(then.began, opening);
  shown.confirmed = today.about.start_time;
  shown.work_dir = today.work_dir;
  shown.record_dir = today.record_dir;

  // A step that did not get to its end then was completed in some other way, and has no times.
  for (const auto& [path, skip] : skips) {
    const auto* step = then.find_step(path);
    if (step == nullptr || !step->start || !step->verdict.executed) shown.apply(0, skip);
  }
  const auto replay = [&](Seconds seconds, const events::Any& event) {
    using namespace events;
    if (is<StepFinished>(event)) {
      auto finish = std::get<StepFinished>(event);
      finish.status = "succeeded";
      finish.verdict = skips[finish.step].verdict;
      shown.apply(seconds, finish);
    } else if (!is<RunStarted>(event) && !is<RunInterrupted>(event) && !is<RunFinished>(event)) {
      shown.apply(seconds, event);
    }
  };
  read_last_working_run(stream, Spans::keep, replay);
  shown.apply(then.now, events::RunFinished{});
  return shown;
}

}  // namespace watchbill
