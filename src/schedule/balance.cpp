// Moves room between running leases and the steps that wait for it.
#include <algorithm>

#include "schedule/state.hpp"

namespace watchbill {

// After a node is lost, a lease under its minimum has first call on any room.
void Scheduler::State::restore_minimums() {
  for (const auto& entry : running_.leases) {
    Lease& lease = *entry.second;
    if (std::ssize(lease.seats()) >= lease.minimum()) continue;
    lease.grow(lease.minimum(), {});
    reservation_.reset();
  }
}

void Scheduler::State::balance_leases() {
  if (running_.leases.empty()) return;
  drain_for_overdue_steps();
  grow_leases();
  const bool room_wanted =
      std::ranges::any_of(passed_over_, [&](StepId step) { return !runs_alone(step); }) ||
      std::ranges::any_of(running_.leases, [&](const auto& entry) {
        return entry.second->wants_more() && may_grow(entry.second->step());
      });
  bool drainable = false;
  for (const auto& entry : running_.leases) {
    Lease& lease = *entry.second;
    if (room_wanted) {
      for (Seat* idle : lease.surplus(lease.wanted())) lease.drain(*idle);
    }
    drainable = drainable || std::ssize(lease.seats()) > lease.minimum();
  }

  Seconds next = unknown_time;
  for (const StepId step : passed_over_) {
    const Seconds overdue = backlog_.ready_since(step) + policy_.patience;
    if (overdue > now_) next = std::min(next, overdue);
  }
  if (drainable && next != unknown_time && wake_at_ != next) {
    wake_at_ = next;
    books_.orders.emplace_back(WakeAt{next});
  }
}

// For one step at a time, and only if that would let it start.
void Scheduler::State::drain_for_overdue_steps() {
  draining_for_.reset();
  for (const StepId step : passed_over_) {
    if (runs_alone(step) || now_ < backlog_.ready_since(step) + policy_.patience) continue;
    const auto relief = find_relief(ask_of(step), running_, books_.ledger.rooms());
    if (!relief) continue;
    if (step != passed_over_.front() && (fit(ask_of(step), books_.ledger.rooms()) ||
                                         !reservation().allows(relief->grant, unknown_time))) {
      continue;
    }
    for (const auto& entry : relief->seats) entry.first->drain(*entry.second);
    draining_for_ = step;
    return;
  }
}

// A seat can be had back, so leases may use reserved room that would otherwise stand idle for long.
void Scheduler::State::grow_leases() {
  if (draining_for_) return;
  for (const auto& entry : running_.leases) {
    Lease& lease = *entry.second;
    if (!lease.wants_more() || books_.ledger.rooms().free_cores() == 0) continue;
    Search search;
    if (!passed_over_.empty()) {
      const Reservation& reserved = reservation();
      const bool distant =
          reserved.start() != unknown_time && reserved.start() > now_ + policy_.patience;
      const bool awaited = !reserved.firm() || distant;
      if (!awaited) search.avoid = &reserved.nodes();
    }
    lease.grow(lease.wanted(), search);
  }
}

}  // namespace watchbill
