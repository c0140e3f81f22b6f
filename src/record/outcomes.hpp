// Conclusions drawn from a run's state that several outputs share.
#pragma once

#include "record/run_state.hpp"

namespace watchbill {

struct TaskOutcome {
  Stage stage = Stage::pending;  // pending, pass or fail
  std::optional<bool> executed;
  std::optional<bool> baseline;
  std::optional<bool> cf;
  Seconds elapsed = 0;                   // summed over the steps that this run ran
  Json baseline_diffs = Json::object();  // each norm's largest value over its steps
};

TaskOutcome outcome_of(const RunState& run, const TaskRecord& task);

struct MemoryAdvice {
  std::string flag;  // "too_low", "too_high", or empty if the declaration is reasonable
  MiB declare = 0;
  std::string text;  // a sentence about the step, if it is flagged
};

// Nothing if the step's memory was not measured.
std::optional<MemoryAdvice> memory_advice(const StepRecord& step);

struct PoolCost {
  int leases = 0;
  Seconds start_seconds = 0;
  Seconds stop_seconds = 0;
  double core_seconds = 0;
  double idle_core_seconds = 0;
  std::int64_t workers_lost = 0;
  std::int64_t pieces = 0;

  void add(const LeaseRecord& lease);
  FIELDS(PoolCost, leases, start_seconds, stop_seconds, core_seconds, idle_core_seconds,
         workers_lost, pieces)
};

PoolCost pool_cost(const RunState& run);

// Why a pending step has not started: the steps that it waits for, or the scheduler's own reason.
std::string why_waiting(const RunState& run, const StepRecord& step);

// A shell command that runs the step again by itself.
std::string rerun_command(const RunState& run, const StepRecord& step);

// The line with which a serial run opens a step, on the terminal and in its task's log.
std::string serial_heading(const std::string& name);

// The last lines of the step's log; if they do not show its traceback, that follows them.
std::string failure_details(const RunState& run, const StepRecord& step);

}  // namespace watchbill
