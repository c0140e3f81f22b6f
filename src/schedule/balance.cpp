// Moves room between running leases and the steps that wait for it.
#include <algorithm>

#include "schedule/state.hpp"

namespace watchbill {

// After a node is lost, a lease under its minimum has first call on any room.
void Scheduler::State::restore_minimums() {
  for (const auto& entry : running_.leases) {
    Lease& lease = *entry.second;
    if (std::ssize(lease.slots()) >= lease.minimum()) continue;
    lease.grow(lease.minimum(), {});
    reservation_.reset();
  }
}

void Scheduler::State::balance_leases() {
  if (running_.leases.empty()) return;
  grow_leases(drain_for_overdue_steps());
  const bool room_wanted =
      std::ranges::any_of(passed_over_, [&](StepId step) { return !runs_alone(step); }) ||
      std::ranges::any_of(running_.leases, [&](const auto& entry) {
        return entry.second->wants_more() && may_grow(entry.second->step());
      });
  bool drainable = false;
  for (const auto& entry : running_.leases) {
    Lease& lease = *entry.second;
    if (room_wanted) {
      for (Slot* idle : lease.surplus(lease.wanted())) lease.drain(*idle);
    }
    drainable = drainable || std::ssize(lease.slots()) > lease.minimum();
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

// For one step at a time, and only if that would let it start. Returns the room that it will get.
Grant Scheduler::State::drain_for_overdue_steps() {
  Rooms& rooms = books_.ledger.rooms();
  auto overdue = passed_over_;
  std::erase_if(overdue, [&](StepId step) {
    return runs_alone(step) || now_ < backlog_.ready_since(step) + policy_.patience ||
           fit(wanted_by(step), rooms);
  });
  if (!overdue.empty()) {
    Trial trial(rooms);
    if (free_spare_slots(running_, trial).empty()) return {};
    std::erase_if(overdue, [&](StepId step) { return !fit(wanted_by(step), rooms); });
  }
  for (const StepId step : overdue) {
    const auto relief = find_relief(wanted_by(step), running_, rooms);
    if (!relief) continue;
    if (step != passed_over_.front() &&
        !reservation(passed_over_.front()).allows(relief->grant, unknown_time))
      continue;
    for (const auto& entry : relief->slots) entry.first->drain(*entry.second);
    return relief->grant;
  }
  return {};
}

// A slot can be had back, so leases may use reserved room that would otherwise stand idle for long.
void Scheduler::State::grow_leases(const Grant& promised) {
  for (const auto& entry : running_.leases) {
    Lease& lease = *entry.second;
    if (!lease.wants_more() || books_.ledger.rooms().free_cores() == 0) continue;
    const Reservation* reserved =
        passed_over_.empty() ? nullptr : &reservation(passed_over_.front());
    const bool imminent =
        reserved != nullptr && reserved->firm() &&
        (reserved->start() == unknown_time || reserved->start() <= now_ + policy_.patience);
    lease.grow(lease.wanted(), {.avoids = [&](NodeId node) {
                 return (imminent && reserved->holds_room_on(node)) ||
                        std::ranges::count(promised, node, &Claim::node) > 0;
               }});
  }
}

}  // namespace watchbill
