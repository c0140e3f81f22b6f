// What the parts of a live run have in common.
#pragma once

#include "run/processes.hpp"
#include "schedule/scheduler.hpp"

namespace watchbill {

struct RunContext {
  Loop& loop;
  const Interpreter& python;
  const Plan& plan;
  const Allocation& allocation;
  Residents& residents;
  Processes& processes;
  Processes::Record record;
  std::function<void(const Event&)> tell_scheduler;  // takes effect after the present handler
  bool serial = false;
  Seconds origin = 0;  // the Unix time from which events count
  wire::AvailableResources available;
  std::optional<Launcher> mpi_launcher;  // found at the first launch
};

using TellProcess = std::function<void(const wire::ToProcess&)>;

// Records an event that one of the step's processes sent.
inline void record_from_process(RunContext& run, const Step& step, Json message) {
  message["step"] = step.path;
  run.record(events::read(std::move(message)));
}

}  // namespace watchbill
