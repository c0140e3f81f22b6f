// The events of a run, one struct for each kind. docs/seeing-a-run.md says what the fields mean.
#pragma once

#include "pool/events.hpp"
#include "record/verdict.hpp"
#include "wire/lease_messages.hpp"

namespace watchbill::events {

using Text = std::string;
using Texts = std::vector<std::string>;

struct ListedNode {
  Text name;
  int cores = 0, gpus = 0;
  MiB memory_mib = 0;
  Text memory_origin;
  Seconds ready_seconds = 0;
  FIELDS(ListedNode, name, cores, gpus, memory_mib, memory_origin, ready_seconds)
};

struct ListedStep {
  Text path, name;
  std::optional<Text> log;
  std::int64_t target_cores = 0;
  std::optional<std::vector<std::size_t>> before;
  FIELDS(ListedStep, path, name, log, target_cores, before)
};

struct ListedTask {
  Text path;
  std::optional<Text> log;
  std::vector<std::size_t> steps;
  FIELDS(ListedTask, path, log, steps)
};

struct RunStarted {
  static constexpr auto kind = "run_started";
  Text system, job;
  Nullable<Seconds> time_left;  // as of the origin
  int cores = 0;
  std::vector<ListedNode> nodes;
  int version = 0;
  Text suite, mode, work_dir, record_dir;
  Nullable<Text> owner, start_time;
  std::optional<Seconds> origin;
  Json provenance;
  std::vector<ListedStep> steps;
  std::vector<ListedTask> tasks;
  FIELDS(RunStarted, system, job, time_left, cores, nodes, version, suite, mode, work_dir,
         record_dir, owner, start_time, origin, provenance, steps, tasks)
};

struct StepSkipped {
  static constexpr auto kind = "step_skipped";
  Text step, reason = "already completed";
  Verdict verdict;
  FIELDS(StepSkipped, step, reason, verdict)
};

struct StepBlocked {
  static constexpr auto kind = "step_blocked";
  Text step, why, reason;
  FIELDS(StepBlocked, step, why, reason)
};

struct Waiting {
  static constexpr auto kind = "waiting";
  std::map<Text, Text> reasons;
  FIELDS(Waiting, reasons)
};

struct BookedShare {
  Text node;
  std::vector<int> cores, gpus;
  MiB memory = 0;
  int tasks = 0;
  FIELDS(BookedShare, node, cores, gpus, memory, tasks)
};

struct StepStarted {
  static constexpr auto kind = "step_started";
  Text step;
  Texts nodes;
  int cores = 0, gpus = 0;
  MiB memory = 0;
  Nullable<MiB> memory_declared;
  Nullable<Text> log;
  std::vector<BookedShare> shares;
  std::optional<Text> rerun_reason;
  FIELDS(StepStarted, step, nodes, cores, gpus, memory, memory_declared, log, shares, rerun_reason)
};

struct StepFinished {
  static constexpr auto kind = "step_finished";
  Text step, status;
  std::optional<Seconds> duration, core_seconds;
  Text node;
  int pid = 0;
  MiB own_peak_memory_mib = 0;
  std::optional<MiB> peak_memory_mib;
  Verdict verdict;
  std::optional<Text> cause, signal;
  std::optional<int> returncode;
  FIELDS(StepFinished, step, status, duration, core_seconds, node, pid, own_peak_memory_mib,
         peak_memory_mib, verdict, cause, signal, returncode)
};

struct LeaseOpened {
  static constexpr auto kind = "lease_opened";
  Text step, engine;
  int workers = 0, target = 0, minimum = 0, cores_per_worker = 1;
  Nullable<MiB> memory_per_worker_mib;
  Texts nodes;
  FIELDS(LeaseOpened, step, engine, workers, target, minimum, cores_per_worker,
         memory_per_worker_mib, nodes)
};

struct WorkerStarted {
  static constexpr auto kind = "worker_started";
  Text step;
  std::int64_t worker = 0;
  Text node;
  std::vector<int> cores, gpus;
  MiB memory = 0;
  std::optional<std::int64_t> replaces;
  FIELDS(WorkerStarted, step, worker, node, cores, gpus, memory, replaces)
};

struct WorkerReturned {
  static constexpr auto kind = "worker_returned";
  Text step;
  std::int64_t worker = 0;
  FIELDS(WorkerReturned, step, worker)
};

struct WorkerLost {
  static constexpr auto kind = "worker_lost";
  Text step;
  std::int64_t worker = 0;
  Text node, cause, detail;
  std::vector<std::uint64_t> pieces;
  FIELDS(WorkerLost, step, worker, node, cause, detail, pieces)
};

struct LeaseClosed {
  static constexpr auto kind = "lease_closed";
  Text step;
  wire::LeaseCost cost;
  FIELDS(LeaseClosed, step, cost)
};

struct LaunchStarted {
  static constexpr auto kind = "launch_started";
  Text step;
  Texts args;
  int ntasks = 0, cpus_per_task = 0, gpus = 0;
  Texts nodes;
  Text launcher;
  FIELDS(LaunchStarted, step, args, ntasks, cpus_per_task, gpus, nodes, launcher)
};

struct LaunchFinished {
  static constexpr auto kind = "launch_finished";
  Text step;
  int returncode = 0;
  Seconds duration = 0;
  MiB peak_memory_mib = 0;
  FIELDS(LaunchFinished, step, returncode, duration, peak_memory_mib)
};

struct SharedLoaded {
  static constexpr auto kind = "shared_loaded";
  Text name, node;
  MiB memory = 0;
  Seconds duration = 0;
  FIELDS(SharedLoaded, name, node, memory, duration)
};

struct MemoryUsed {
  static constexpr auto kind = "memory";
  Text node;
  MiB used_mib = 0;
  FIELDS(MemoryUsed, node, used_mib)
};

struct NodeLost {
  static constexpr auto kind = "node_lost";
  Text node, reason = "lost";
  FIELDS(NodeLost, node, reason)
};

struct RunInterrupted {
  static constexpr auto kind = "run_interrupted";
  Nullable<int> signal;
  Text reason = "interrupted";
  FIELDS(RunInterrupted, signal, reason)
};

struct RunFinished {
  static constexpr auto kind = "run_finished";
  Seconds elapsed = 0;
  std::int64_t failures = 0;
  Nullable<int> signal;
  FIELDS(RunFinished, elapsed, failures, signal)
};

// What an event of any other kind is read as. It tells only that the run was alive at that time.
struct Unknown {
  static constexpr auto kind = "unknown";
  FIELDS(Unknown)
};

using Any = std::variant<Unknown, Pieces, StepStarted, StepFinished, StepSkipped, StepBlocked,
                         Waiting, LeaseOpened, WorkerStarted, WorkerReturned, WorkerLost,
                         PieceFailed, LeaseClosed, LaunchStarted, LaunchFinished, SharedLoaded,
                         MemoryUsed, NodeLost, RunStarted, RunInterrupted, RunFinished>;

template <typename Kind>
bool is(const Any& event) {
  return std::holds_alternative<Kind>(event);
}

// From an object that names its kind in "event". A damaged field keeps its default.
Any read(Json object);

// The path of the step that the event is about, or null if it is about the whole run.
const std::string* step_of(const Any& event);

}  // namespace watchbill::events
