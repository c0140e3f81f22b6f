#include "record/last_work.hpp"

#include "record/reading.hpp"

namespace watchbill {

RunState read_last_work(const Path& stream) {
  auto today = read_run(stream, Spans::keep).run;
  const auto skipped = [](const StepRecord& step) { return !step.skipped.empty(); };
  if (today.ending != Ending::finished || !std::ranges::all_of(today.steps, skipped)) return today;

  Json opening;
  std::map<std::string, Json> skips;
  read_last_run(stream, Spans::skip, [&](const Json& event) {
    if (opening.is_null()) opening = event;
    if (const auto* step = today.step_of(event)) skips[step->path] = event;
  });

  RunState then;
  if (!read_last_working_run(stream, Spans::skip, [&](const Json& event) { then.apply(event); })) {
    return today;
  }
  for (const char* name : {"nodes", "mode", "start_time", "seconds"}) {
    opening[name] = part(then.about, name);
  }
  opening["confirmed"] = part(today.about, "start_time");
  RunState shown(Spans::keep);
  shown.apply(opening);
  shown.work_dir = today.work_dir;
  shown.record_dir = today.record_dir;

  // A step that did not get to its end then was completed in some other way, and has no times.
  for (const auto& [path, skip] : skips) {
    const auto* step = then.find_step(path);
    if (step == nullptr || !step->start || !step->verdict.executed) {
      shown.apply("step_skipped", 0, skip);
    }
  }
  read_last_working_run(stream, Spans::keep, [&](const Json& event) {
    const auto& kind = part(event, "event");
    const auto* step = shown.step_of(event);
    if (kind == "step_finished" && step != nullptr) {
      auto finish = event;
      finish["status"] = "succeeded";
      finish["verdict"] = part(skips[step->path], "verdict");
      shown.apply(finish);
    } else if (kind != "run_interrupted" && kind != "run_finished") {
      shown.apply(event);
    }
  });
  shown.apply("run_finished", then.now, Json::object());
  return shown;
}

}  // namespace watchbill
