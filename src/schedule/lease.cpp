#include "schedule/lease.hpp"

#include <algorithm>
#include <queue>
#include <tuple>

namespace watchbill::scheduling {

Lease::Lease(StepId step, const Ask& ask, const Grant& grant, Books& books)
    : step_(step),
      ask_(ask),
      books_(books),
      home_(grant.front().node),
      demand_(ask.lease->seats.target) {
  int number = 0;
  for (const Claim& claim : std::span(grant).last(minimum())) add_seat(number++, claim.node);
}

int Lease::wanted() const { return std::clamp(demand_, minimum(), ask_.lease->seats.target); }

std::vector<Seat*> Lease::surplus(int keep) {
  std::vector<Seat*> spare;
  if (!may_change()) return spare;
  const auto count = std::ssize(seats_) - draining_ - keep;
  for (auto entry = seats_.rbegin(); std::ssize(spare) < count; ++entry) {
    if (!entry->second.draining) spare.push_back(&entry->second);
  }
  return spare;
}

bool Lease::could_reach(int count, const Rooms& empty) const {
  if (count > ask_.lease->seats.target) return false;
  std::map<NodeId, Room> rooms;
  for (const Room* room : empty.largest(1)) {
    if (may_use(room->node())) rooms.emplace(room->node(), *room);
  }
  if (ask_.has_driver() && rooms.contains(home_)) rooms.at(home_).take(ask_.driver(home_));
  for (const auto& entry : seats_) {
    rooms.at(entry.second.booking.claim.node).take(entry.second.booking.claim);
  }
  for (int number = 0, missing = count - static_cast<int>(seats_.size()); missing > 0; ++number) {
    if (seats_.contains(number)) continue;
    const Claim claim = ask_.seat(number, {});
    const auto room =
        std::ranges::find_if(rooms, [&](const auto& entry) { return entry.second.holds(claim); });
    if (room == rooms.end()) return false;
    room->second.take(claim);
    --missing;
  }
  return true;
}

void Lease::grow(int count, const Search& search) {
  const Rooms& rooms = books_.ledger.rooms();
  if (!may_change() || std::ssize(seats_) >= count || rooms.free_cores() == 0) return;
  using Turn = std::tuple<int, int, NodeId>;
  const auto turn_of = [&](const Room& room) {
    const std::size_t node = index(room.node());
    return Turn(node < seats_on_.size() ? seats_on_[node] : 0, -room.free_cores(), room.node());
  };
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (const Room* room : rooms.largest(ask_.request->pool->cores_per_worker)) {
    if (may_use(room->node()) && search.allows(*room)) turns.push(turn_of(*room));
  }
  // A node without a GPU for one seat may still hold a later seat that has none.
  std::vector<Turn> passed;
  for (int number = 0; std::ssize(seats_) < count && !turns.empty();) {
    while (seats_.contains(number)) ++number;
    const Room& room = rooms[std::get<NodeId>(turns.top())];
    turns.pop();
    if (room.holds(ask_.seat(number, {}))) {
      add_seat(number, room.node());
      turns.push(turn_of(room));
      for (const Turn& turn : std::exchange(passed, {})) turns.push(turn);
    } else if (room.holds(ask_.seat(ask_.lease->seats.target - 1, {}))) {
      passed.push_back(turn_of(room));
    }
  }
}

void Lease::add_seat(int number, NodeId node) {
  Seat seat{static_cast<SeatId>(books_.seats_made++),
            books_.ledger.book(ask_.seat(number, node), books_.orders)};
  books_.orders.emplace_back(StartWorker{step_, seat.id, seat.booking.share});
  seats_.emplace(number, std::move(seat));
  seats_on_.resize(std::max(seats_on_.size(), index(node) + 1));
  ++seats_on_[index(node)];
}

void Lease::drain(Seat& seat) {
  seat.draining = true;
  ++draining_;
  books_.orders.emplace_back(DrainWorker{step_, seat.id});
}

void Lease::release_if(const std::function<bool(const Seat&)>& test) {
  for (auto entry = seats_.begin(); entry != seats_.end();) {
    const Seat& seat = entry->second;
    if (!test(seat)) {
      ++entry;
      continue;
    }
    books_.ledger.release(seat.booking);
    --seats_on_[index(seat.booking.claim.node)];
    draining_ -= seat.draining ? 1 : 0;
    entry = seats_.erase(entry);
  }
}

}  // namespace watchbill::scheduling
