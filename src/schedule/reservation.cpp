#include "schedule/reservation.hpp"

#include <algorithm>

namespace watchbill::scheduling {
namespace {

// Notices when an ask comes to fit, as claims are freed on trial.
class Lookahead {
 public:
  Lookahead(const Ask& ask, const Rooms& rooms, const Trial& trial)
      : ask_(ask), rooms_(rooms), trial_(trial) {}

  std::optional<Grant> grant(bool must_look) {
    const auto& freed = trial_.freed();
    if (ask_.fewest_cores() > rooms_.free_cores()) return std::nullopt;
    if (ask_.spans_nodes()) {
      // Each look sorts every node, so they thin out.
      const bool look = must_look || ++asked_ == next_look_;
      if (look) next_look_ += 1 + next_look_ / 8;
      return look ? fit(ask_, rooms_) : std::nullopt;
    }
    while (seen_ < freed.size()) {
      const NodeId node = freed[seen_++]->node;
      if (rooms_.lost(node)) continue;
      if (auto found = fit_on(ask_, rooms_[node])) return found;
    }
    return std::nullopt;
  }

 private:
  const Ask& ask_;
  const Rooms& rooms_;
  const Trial& trial_;
  std::size_t seen_ = 0;
  std::size_t asked_ = 0;
  std::size_t next_look_ = 1;
};

std::set<const Slot*> free_draining_slots(const Running& running, Trial& trial) {
  std::set<const Slot*> freed;
  for (const auto& lease : running.leases) {
    if (lease.second->draining() == 0) continue;
    for (const auto& entry : lease.second->slots()) {
      if (!entry.second.draining) continue;
      trial.free(entry.second.booking.claim);
      freed.insert(&entry.second);
    }
  }
  return freed;
}

}  // namespace

std::set<const Slot*> free_spare_slots(const Running& running, Trial& trial) {
  auto freed = free_draining_slots(running, trial);
  for (const auto& lease : running.leases) {
    for (const Slot* slot : lease.second->surplus(lease.second->minimum())) {
      trial.free(slot->booking.claim);
      freed.insert(slot);
    }
  }
  return freed;
}

Reservation::Reservation(StepId step, const Ask& ask, std::uint32_t turn, const Running& running,
                         Rooms& rooms, Seconds now)
    : step_(step), start_(now), everything_(ask.request->alone) {
  const auto is_elder = [&](const ExpectedEnd& end) {
    return end.time == unknown_time && end.turn < turn;
  };
  const auto wait_for = [&](const ExpectedEnd& end) {
    start_ = std::max(now, end.time);
    firm_ = !is_elder(end);
  };
  if (everything_) {
    wait_for(running.steps.rbegin()->first);
    return;
  }
  Trial trial(rooms);
  Lookahead ahead(ask, rooms, trial);
  const auto freed = free_spare_slots(running, trial);
  auto grant = freed.empty() ? std::nullopt : ahead.grant(true);
  for (auto next = running.steps.begin(); !grant && next != running.steps.end();) {
    wait_for(next->first);
    const Holding& holding = (next++)->second;
    for (const Booking& booking : holding.bookings) trial.free(booking.claim);
    if (holding.lease) {
      for (const auto& entry : holding.lease->slots()) {
        if (!freed.contains(&entry.second)) trial.free(entry.second.booking.claim);
      }
    }
    grant = ahead.grant(next == running.steps.end() || (firm_ && is_elder(next->first)));
  }
  for (const Claim& claim : grant.value_or(Grant{})) {
    spare_.try_emplace(claim.node, rooms[claim.node]).first->second.take(claim);
  }
}

bool Reservation::outlasts(Seconds end) const {
  return firm_ && (start_ == unknown_time || end > start_);
}

bool Reservation::allows(const Grant& grant, Seconds end) const {
  if (!outlasts(end)) return true;
  if (everything_) return false;
  std::map<NodeId, Room> left;
  for (const Claim& claim : grant) {
    const auto spare = spare_.find(claim.node);
    if (spare == spare_.end()) continue;
    Room& room = left.insert(*spare).first->second;
    if (!room.holds(claim)) return false;
    room.take(claim);
  }
  return true;
}

void Reservation::admit(const Grant& grant, Seconds end) {
  if (!outlasts(end)) return;
  for (const Claim& claim : grant) {
    if (const auto spare = spare_.find(claim.node); spare != spare_.end())
      spare->second.take(claim);
  }
}

std::optional<Relief> find_relief(const Ask& ask, const Running& running, Rooms& rooms) {
  Trial trial(rooms);
  Lookahead ahead(ask, rooms, trial);
  free_draining_slots(running, trial);
  auto grant = ahead.grant(true);
  Relief relief;
  for (auto lease = running.leases.rbegin(); !grant && lease != running.leases.rend(); ++lease) {
    const auto slots = lease->second->surplus(lease->second->minimum());
    for (Slot* slot : slots) {
      trial.free(slot->booking.claim);
      relief.slots.emplace_back(lease->second, slot);
      grant = ahead.grant(slot == slots.back());
      if (grant) break;
    }
  }
  if (!grant) return std::nullopt;
  relief.grant = std::move(*grant);
  std::erase_if(relief.slots, [&](const auto& entry) {
    return std::ranges::count(relief.grant, entry.second->booking.claim.node, &Claim::node) == 0;
  });
  return relief;
}

}  // namespace watchbill::scheduling
