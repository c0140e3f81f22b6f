// What is known of a run: the fold of its events. The live display, the results file, `status` and
// the report all read this, so they cannot disagree.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "record/stream.hpp"

namespace watchbill {

enum class Stage { pending, running, pass, fail, blocked, interrupted };
const char* stage_name(Stage stage);

struct LeaseRecord {
  std::string engine;
  int target = 0;
  int workers = 0;  // now
  int most_workers = 0;
  std::int64_t workers_lost = 0;
  std::int64_t submitted = 0;
  std::int64_t done = 0;  // without those that failed
  std::int64_t failed = 0;
  std::map<int, std::int64_t> durations;  // k: pieces that took 2^(k/2) to 2^((k+1)/2) seconds
  std::vector<Span> spans;
  std::vector<std::string> failures;  // of pieces
  std::vector<std::string> advice;
  MiB worker_peak = 0;
  bool ran_out_of_memory = false;
  std::optional<wire::LeaseCost> cost;  // once it has closed
};

// A step's verdict, with what it left out filled in.
struct VerdictRecord {
  bool executed = false;
  std::optional<bool> baseline;
  std::optional<bool> properties;
  std::optional<bool> cf;
  std::string traceback;
  Json baseline_diffs;
  OwnMemory memory;
  std::vector<std::string> pictures;
  std::vector<std::string> unwatched;
  std::vector<std::string> set_aside;
};

struct StepRecord {
  std::string path;
  std::string name;
  std::string log;                  // as recorded: see RunState::locate
  std::vector<std::size_t> before;  // the steps that it waits for
  std::vector<std::size_t> tasks;
  std::int64_t target_cores = 0;

  Stage stage = Stage::pending;
  std::string skipped;  // "already completed" or "cached"
  std::string rerun_reason;
  std::string waiting;  // the scheduler's last reason for not starting it
  std::optional<Seconds> start;
  std::optional<Seconds> end;
  Seconds duration = 0;
  std::vector<std::string> nodes;
  int cores = 0;
  int gpus = 0;
  MiB booked = 0;
  std::optional<MiB> declared;
  std::optional<MiB> peak;
  MiB own_peak = 0;  // without its workers or ranks

  std::string cause;
  std::string error;  // why it failed, was blocked or was interrupted
  VerdictRecord verdict;
  std::optional<LeaseRecord> lease;

  [[nodiscard]] bool settled() const { return stage != Stage::pending && stage != Stage::running; }
  [[nodiscard]] bool short_of_target() const {
    if (!lease) return cores < target_cores;
    return lease->most_workers < std::min<std::int64_t>(lease->target, lease->submitted);
  }
};

struct TaskRecord {
  std::string path;
  std::string log;
  std::vector<std::size_t> steps;
  std::size_t unsettled = 0;
};

struct NodeRecord {
  std::string name;
  int cores = 0;
  int gpus = 0;
  MiB memory = 0;
  std::string lost;  // why, if it was
  MiB used = 0;
  // How many bookings hold each core: a lease's driver may share one with a worker.
  std::vector<int> holders;
};

// A part of a node, held for a time by a step or by one of its workers.
struct Booking {
  std::size_t step = 0;
  std::optional<std::int64_t> worker;
  std::size_t node = 0;
  std::vector<int> cores;
  MiB memory = 0;
  Seconds start = 0;
  std::optional<Seconds> end;
  std::string loss;  // what became of a lost worker
};

struct Usage {
  Seconds at = 0;
  int cores = 0;
  MiB booked = 0;
  MiB used = 0;
};

enum class Ending { none, finished, interrupted, killed };

class RunState {
 public:
  explicit RunState(Spans spans = Spans::skip) : spans_(spans) {}

  // Returns false, and does no harm, for an event about a step that is not in this run.
  bool apply(Seconds seconds, const events::Any& event);

  // The run's process is gone, and it never said so.
  void mark_killed();

  // Where a recorded file is now, even if the work directory has been moved or copied.
  [[nodiscard]] Path locate(const std::string& recorded) const;

  [[nodiscard]] const StepRecord* find_step(const std::string& path) const;
  [[nodiscard]] const StepRecord* step_of(const events::Any& event) const;
  [[nodiscard]] std::int64_t count(Stage stage) const {
    return counts_[static_cast<std::size_t>(stage)];
  }
  [[nodiscard]] std::int64_t settled() const;
  [[nodiscard]] bool passed() const { return count(Stage::pass) == std::ssize(steps); }
  [[nodiscard]] std::optional<Seconds> time_left() const;

  // The share of the allocation's core time that was booked, from 0 to 1.
  [[nodiscard]] double core_use() const;

  events::RunStarted about;
  std::optional<std::string> confirmed;  // see read_last_work
  std::string suite;
  Path work_dir;
  Path record_dir;
  std::vector<StepRecord> steps;
  std::vector<TaskRecord> tasks;
  std::vector<NodeRecord> nodes;
  int cores = 0;
  MiB memory = 0;

  Seconds began = 0;  // when the nodes were ready
  Seconds now = 0;
  Ending ending = Ending::none;
  std::string interruption;
  std::set<std::size_t> running;
  std::vector<std::size_t> settled_tasks;  // in the order that they settled
  std::vector<Booking> bookings;
  std::vector<Usage> usage{{}};

 private:
  void take(const events::RunStarted& event);
  void take(const events::Waiting& event);
  void take(const events::MemoryUsed& event);
  void take(const events::NodeLost& event);
  void take(const events::RunInterrupted& event);
  void take(const events::RunFinished& event);
  void take(std::size_t step, const events::StepStarted& event);
  void take(std::size_t step, const events::StepFinished& event);
  void take(std::size_t step, const events::StepSkipped& event);
  void take(std::size_t step, const events::StepBlocked& event);
  void take(std::size_t step, const events::LeaseOpened& event);
  void take(std::size_t step, const events::WorkerStarted& event);
  void take(std::size_t step, const events::WorkerReturned& event);
  void take(std::size_t step, const events::WorkerLost& event);
  void take(std::size_t step, const events::Pieces& event);
  void take(std::size_t step, const events::PieceFailed& event);
  void take(std::size_t step, const events::LeaseClosed& event);

  void move(std::size_t step, Stage stage);
  void end(Ending how);

  void book(std::size_t step, std::optional<std::int64_t> worker, const events::BookedShare& share);
  void release_worker(std::size_t step, std::int64_t worker, const std::string& loss);
  void release(std::size_t booking);
  void release_all(std::size_t step, bool only_workers);
  Usage& usage_now();

  Spans spans_;
  std::array<std::int64_t, 6> counts_{};
  std::unordered_map<std::string, std::size_t> step_by_path_;
  std::unordered_map<std::string, std::size_t> node_by_name_;
  // Open bookings by step and worker; a step's own are under worker -1.
  std::multimap<std::pair<std::size_t, std::int64_t>, std::size_t> open_;
  double core_seconds_ = 0;  // up to the last entry of `usage`
};

}  // namespace watchbill
