// Decides what runs, when and where. A pure state machine: events in, orders out, with no clock,
// socket or file. Real runs, predictions and tests all drive this one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "plan/graph.hpp"
#include "schedule/placement.hpp"

namespace watchbill {

// The first event, and the answer to WakeAt.
struct TimePassed {};
// Everything that the step started is gone, its workers included.
struct StepEnded {
  StepId step;
  bool passed = true;
};
// The worker that DrainWorker named is gone.
struct WorkerReturned {
  StepId step;
  SlotId slot;
};
// How many workers the lease could keep busy. It starts at its target.
struct DemandChanged {
  StepId step;
  int workers = 0;
};
// A frozen lease neither grows nor drains.
struct LeaseFrozen {
  StepId step;
  bool frozen = true;
};
// Slots on the node are void at once. Steps with a share there still end by StepEnded.
struct NodeLost {
  NodeId node;
};
// Nothing more is to start.
struct Stopping {};

using Event = std::variant<TimePassed, StepEnded, WorkerReturned, DemandChanged, LeaseFrozen,
                           NodeLost, Stopping>;

// For a pool step, StartWorker orders for at least its minimum follow in the same reply.
struct StartStep {
  StepId step;
  Placement placement;
  std::optional<Engine> engine;
  bool operator==(const StartStep&) const = default;
};
struct StartWorker {
  StepId step;
  SlotId slot;
  Share share;
  bool operator==(const StartWorker&) const = default;
};
// The slot stays booked until WorkerReturned.
struct DrainWorker {
  StepId step;
  SlotId slot;
  bool operator==(const DrainWorker&) const = default;
};
// A running lease has fallen under its minimum for good. The step ends by StepEnded.
struct CancelStep {
  StepId step;
  std::string reason;
  bool operator==(const CancelStep&) const = default;
};
// The step will not start in this run.
struct GiveUpStep {
  enum class Why { blocked, no_longer_fits, out_of_time };
  StepId step;
  Why why = Why::blocked;
  std::string reason;
  bool operator==(const GiveUpStep&) const = default;
};
// A shared input is loaded on a node when the first process there needs it, and kept until this.
struct DropShared {
  NodeId node;
  SharedId shared;
  bool operator==(const DropShared&) const = default;
};
// Replaces any earlier WakeAt.
struct WakeAt {
  Seconds time = 0;
  bool operator==(const WakeAt&) const = default;
};

using Order =
    std::variant<StartStep, StartWorker, DrainWorker, CancelStep, GiveUpStep, DropShared, WakeAt>;

struct Policy {
  enum class Ordering { critical_path, first_come, serial };
  Ordering ordering = Ordering::critical_path;
  std::optional<Seconds> deadline;  // the job's end, on the clock that `react` is given
  // By step, at its target width: its estimate, else its duration in an earlier run. May be empty.
  std::vector<std::optional<Seconds>> durations;
  Seconds patience = 3;  // how long a ready step waits before busy leases are drained for it
};

class Scheduler {
 public:
  // The plan and graph must outlive it. Throws Refusal if a step that is to run could never fit.
  Scheduler(const Plan& plan, const Graph& graph, std::vector<Capacity> nodes, Policy policy);
  ~Scheduler();

  std::vector<Order> react(const Event& event, Seconds now);

  // Nothing runs, and nothing more will.
  [[nodiscard]] bool done() const;

  // Whether the lease would gain a worker if every other step ended.
  [[nodiscard]] bool may_grow(StepId step) const;

  // Up to `limit` ready steps that have not started, most urgent first, each with the reason:
  // which resource is short, and by how much.
  [[nodiscard]] std::vector<std::pair<StepId, std::string>> waiting(std::size_t limit) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace watchbill
