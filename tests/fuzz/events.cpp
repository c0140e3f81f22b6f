#include <fmt/format.h>

#include "fuzz.hpp"
#include "record/passages.hpp"
#include "record/results.hpp"

// Read as `watchbill status` reads it, short of opening the files that it names.
void watchbill::fuzz(std::string_view input) {
  const Descriptor file = memory_file("events");
  write_all(file.get(), input);
  RunState run(Spans::keep);
  read_last_run(fmt::format("/proc/self/fd/{}", file.get()), Spans::keep,
                std::bind_front(&RunState::apply, &run));
  require(run.settled() <= std::ssize(run.steps));
  for (const StepRecord& step : run.steps) require(Json(step_result(step)).is_object());
  require(!progress_lines(run, 80).empty());
}
