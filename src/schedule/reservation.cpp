#include "schedule/reservation.hpp"

#include <algorithm>
#include <set>

namespace watchbill::scheduling {
namespace {

// Frees claims on trial, and notices when the ask comes to fit.
class Lookahead {
 public:
  Lookahead(const Ask& ask, Rooms& rooms) : ask_(ask), rooms_(rooms), trial_(rooms) {}

  void free(const Claim& claim) {
    trial_.free(claim);
    if (!rooms_.lost(claim.node)) touched_.push_back(claim.node);
  }

  std::optional<Grant> grant() {
    std::optional<Grant> found;
    if (ask_.spans_nodes()) {
      if (!touched_.empty()) found = fit(ask_, rooms_);
    } else {
      for (auto node = touched_.begin(); node != touched_.end() && !found; ++node) {
        found = fit_on(ask_, rooms_[*node]);
      }
    }
    touched_.clear();
    return found;
  }

 private:
  const Ask& ask_;
  Rooms& rooms_;
  Trial trial_;
  std::vector<NodeId> touched_;
};

void free_draining_seats(const Running& running, Lookahead& ahead, std::set<const Seat*>& freed) {
  for (const auto& lease : running.leases) {
    for (const auto& entry : lease.second->seats()) {
      if (!entry.second.draining) continue;
      ahead.free(entry.second.booking.claim);
      freed.insert(&entry.second);
    }
  }
}

}  // namespace

Reservation::Reservation(StepId step, const Ask& ask, std::uint32_t turn, const Running& running,
                         Rooms& rooms, Seconds now)
    : step_(step), start_(now), everything_(ask.request->alone) {
  const auto wait_for = [&](const ExpectedEnd& end) {
    start_ = std::max(now, end.time);
    firm_ = end.time != unknown_time || end.turn >= turn;
  };
  if (everything_) {
    wait_for(running.steps.rbegin()->first);
    return;
  }
  Lookahead ahead(ask, rooms);
  std::set<const Seat*> freed;
  free_draining_seats(running, ahead, freed);
  for (const auto& lease : running.leases) {
    for (const Seat* seat : lease.second->surplus(lease.second->minimum())) {
      ahead.free(seat->booking.claim);
      freed.insert(seat);
    }
  }
  auto grant = ahead.grant();
  for (auto next = running.steps.begin(); !grant && next != running.steps.end(); ++next) {
    wait_for(next->first);
    const Holding& holding = next->second;
    for (const Booking& booking : holding.bookings) ahead.free(booking.claim);
    if (holding.lease) {
      for (const auto& entry : holding.lease->seats()) {
        if (!freed.contains(&entry.second)) ahead.free(entry.second.booking.claim);
      }
    }
    grant = ahead.grant();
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
  Lookahead ahead(ask, rooms);
  std::set<const Seat*> draining;
  free_draining_seats(running, ahead, draining);
  auto grant = ahead.grant();
  Relief relief;
  for (auto lease = running.leases.rbegin(); !grant && lease != running.leases.rend(); ++lease) {
    for (Seat* seat : lease->second->surplus(lease->second->minimum())) {
      ahead.free(seat->booking.claim);
      relief.seats.emplace_back(lease->second, seat);
      if ((grant = ahead.grant())) break;
    }
  }
  if (!grant) return std::nullopt;
  relief.grant = std::move(*grant);
  std::erase_if(relief.seats, [&](const auto& entry) {
    return std::ranges::count(relief.grant, entry.second->booking.claim.node, &Claim::node) == 0;
  });
  return relief;
}

}  // namespace watchbill::scheduling
