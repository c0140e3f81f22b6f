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
      demand_(ask.lease->slots.target) {
  int number = 0;
  for (const Claim& claim : std::span(grant).last(minimum())) add_slot(number++, claim.node);
}

int Lease::wanted() const { return std::clamp(demand_, minimum(), ask_.lease->slots.target); }

std::vector<Slot*> Lease::surplus(int keep) {
  std::vector<Slot*> spare;
  if (!may_change()) return spare;
  const auto count = std::ssize(slots_) - draining_ - keep;
  for (auto entry = slots_.rbegin(); std::ssize(spare) < count; ++entry) {
    if (!entry->second.draining) spare.push_back(&entry->second);
  }
  return spare;
}

bool Lease::could_reach(int count, const Rooms& empty) const {
  if (count > ask_.lease->slots.target) return false;
  std::map<NodeId, Room> rooms;
  for (const Room* room : empty.largest(1)) {
    if (may_use(room->node())) rooms.emplace(room->node(), *room);
  }
  if (ask_.has_driver() && rooms.contains(home_)) rooms.at(home_).take(ask_.driver(home_));
  for (const auto& entry : slots_) {
    rooms.at(entry.second.booking.claim.node).take(entry.second.booking.claim);
  }
  for (int number = 0, missing = count - static_cast<int>(slots_.size()); missing > 0; ++number) {
    if (slots_.contains(number)) continue;
    const Claim claim = ask_.slot(number, {});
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
  if (!may_change() || std::ssize(slots_) >= count || rooms.free_cores() == 0) return;
  using Turn = std::tuple<int, int, NodeId>;
  const auto turn_of = [&](const Room& room) {
    const std::size_t node = index(room.node());
    return Turn(node < slots_on_.size() ? slots_on_[node] : 0, -room.free_cores(), room.node());
  };
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (const Room* room : rooms.largest(ask_.request->pool->cores_per_worker)) {
    if (may_use(room->node()) && search.allows(*room)) turns.push(turn_of(*room));
  }
  // A node without a GPU for one slot may still hold a later slot that has none.
  std::vector<Turn> passed;
  for (int number = 0; std::ssize(slots_) < count && !turns.empty();) {
    while (slots_.contains(number)) ++number;
    const Room& room = rooms[std::get<NodeId>(turns.top())];
    turns.pop();
    if (room.holds(ask_.slot(number, {}))) {
      add_slot(number, room.node());
      turns.push(turn_of(room));
      for (const Turn& turn : std::exchange(passed, {})) turns.push(turn);
    } else if (room.holds(ask_.slot(ask_.lease->slots.target - 1, {}))) {
      passed.push_back(turn_of(room));
    }
  }
}

void Lease::add_slot(int number, NodeId node) {
  Slot slot{static_cast<SlotId>(books_.slots_made++),
            books_.ledger.book(ask_.slot(number, node), books_.orders)};
  books_.orders.emplace_back(StartWorker{step_, slot.id, slot.booking.share});
  slots_.emplace(number, std::move(slot));
  slots_on_.resize(std::max(slots_on_.size(), index(node) + 1));
  ++slots_on_[index(node)];
}

void Lease::drain(Slot& slot) {
  slot.draining = true;
  ++draining_;
  books_.orders.emplace_back(DrainWorker{step_, slot.id});
}

void Lease::release_if(const std::function<bool(const Slot&)>& test) {
  for (auto entry = slots_.begin(); entry != slots_.end();) {
    const Slot& slot = entry->second;
    if (!test(slot)) {
      ++entry;
      continue;
    }
    books_.ledger.release(slot.booking);
    --slots_on_[index(slot.booking.claim.node)];
    draining_ -= slot.draining ? 1 : 0;
    entry = slots_.erase(entry);
  }
}

}  // namespace watchbill::scheduling
