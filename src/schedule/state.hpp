// The scheduler's state. scheduler.cpp applies events to it, admission.cpp starts steps, and
// balance.cpp grows and drains leases.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "schedule/backlog.hpp"
#include "schedule/reservation.hpp"

namespace watchbill {

using namespace scheduling;  // this header is private to those three files

class Scheduler::State {
 public:
  State(const Plan& plan, const Graph& graph, std::vector<Capacity> nodes, Policy policy);

  std::vector<Order> react(const Event& event, Seconds now);
  [[nodiscard]] bool done() const;
  [[nodiscard]] bool may_grow(StepId step) const;
  [[nodiscard]] std::string why_waiting(StepId step) const;
  [[nodiscard]] const Backlog& backlog() const { return backlog_; }

 private:
  // A step that could also start narrower, at the widest that the allocation allows.
  struct FullWidth {
    Request request;
    Ask ask;
    bool awaited = false;
  };
  struct Entry {
    Ask ask;
    std::unique_ptr<FullWidth> full;
    int bulk = 0;  // cores' worth of one node that it wants in one piece
    std::optional<std::uint32_t> urgent_since;  // the turn at which it first headed the queue
    std::optional<std::map<ExpectedEnd, Holding>::iterator> holding;
  };

  void apply(const TimePassed&) {}
  void apply(const StepEnded& event);
  void apply(const WorkerReturned& event);
  void apply(const DemandChanged& event);
  void apply(const LeaseFrozen& event);
  void apply(const NodeLost& event);
  void apply(const Stopping&) { stopping_ = true; }

  [[nodiscard]] bool make_entry(StepId step);
  void forget_bulk(StepId step);
  void give_up(StepId step, GiveUpStep::Why why, std::string reason);
  void settle(StepId step, bool passed, const char* fate);
  void stop_naming_inputs(StepId step);
  [[nodiscard]] Lease* lease_of(StepId step) const;
  [[nodiscard]] const Ask& ask_of(StepId step) const { return entries_[index(step)].ask; }
  [[nodiscard]] bool runs_alone(StepId step) const;
  [[nodiscard]] std::optional<StepId> running_alone() const;

  void admit_ready_steps();
  [[nodiscard]] bool too_late_for(StepId step) const;
  [[nodiscard]] std::optional<Grant> find_room(StepId step);
  [[nodiscard]] Rooms::First first_choice(StepId step) const;
  [[nodiscard]] Seconds duration_on(StepId step, std::int64_t cores) const;
  [[nodiscard]] Seconds expected_end(StepId step, const Grant& grant) const;
  bool worth_waiting(StepId step, const Grant& narrow);
  [[nodiscard]] const Ask& wanted_by(StepId step) const;
  void distrust_overruns();
  Reservation& reservation(StepId step);
  void start(StepId step, const Grant& grant);
  void place_drivers();

  void restore_minimums();
  void balance_leases();
  Grant drain_for_overdue_steps();
  void grow_leases(const Grant& promised);

  const Plan& plan_;
  const Graph& graph_;
  std::vector<Capacity> nodes_;
  Rooms empty_;         // the allocation with nothing booked
  std::int64_t cores_;  // in all, before any loss
  Policy policy_;       // its durations are on at most `cores_`
  Books books_;
  Backlog backlog_;
  Running running_;
  std::vector<Entry> entries_;             // by step
  std::vector<std::size_t> steps_naming_;  // by shared input
  std::map<int, std::size_t> bulks_;       // how many steps yet to start have each bulk

  MiB memory_per_core_ = 1;

  std::vector<StepId> passed_over_;       // in this reply, most urgent first
  std::vector<std::size_t> new_drivers_;  // positions in this reply
  std::optional<Reservation> reservation_;

  std::optional<Seconds> wake_at_;
  std::uint32_t turn_ = 0;
  Seconds now_ = 0;
  bool opened_ = false;
  bool stopping_ = false;
};

}  // namespace watchbill
