// The steps that have not started: which are ready, and in what order.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/ready_queue.hpp"
#include "schedule/scheduler.hpp"

namespace watchbill::scheduling {

class Backlog {
 public:
  Backlog(const Plan& plan, const Graph& graph, const Policy& policy);

  [[nodiscard]] const ReadyQueue& ready() const { return ready_; }
  [[nodiscard]] bool pending(StepId step) const { return entries_[index(step)].pending; }
  [[nodiscard]] Rank rank(StepId step) const { return entries_[index(step)].rank; }
  [[nodiscard]] Seconds ready_since(StepId step) const { return entries_[index(step)].ready_since; }

  // Makes ready the steps that wait for nothing.
  void open(Seconds now);
  // It starts, or never will.
  void remove(StepId step);
  // A removed step is over: those that wait for it become ready or, if it did not pass, blocked.
  // Returns the blocked.
  std::vector<StepId> settle(StepId step, bool passed, Seconds now);

 private:
  struct Entry {
    Rank rank = 0;
    std::uint32_t unmet = 0;
    Seconds ready_since = 0;
    int width = 1;  // the fewest free cores that some node must have
    bool pending = true;
  };

  void make_ready(StepId step, Seconds now);

  const Graph& graph_;
  std::vector<Entry> entries_;
  ReadyQueue ready_;
  std::optional<Rank> next_arrival_;  // set if steps are ranked as they become ready
};

}  // namespace watchbill::scheduling
