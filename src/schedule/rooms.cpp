#include "schedule/rooms.hpp"

#include <algorithm>
#include <tuple>

namespace watchbill::scheduling {

Rooms::Rooms(const std::vector<Capacity>& nodes)
    : lost_(nodes.size()), places_(nodes.size()), live_nodes_(nodes.size()) {
  rooms_.reserve(nodes.size());
  for (const Capacity& node : nodes) {
    const Room& room = rooms_.emplace_back(static_cast<NodeId>(rooms_.size()), node);
    free_cores_ += room.cores();
    most_free_cores_ = std::max(most_free_cores_, room.cores());
    memory_ceiling_ = std::max(memory_ceiling_, node.memory);
  }
  levels_.resize(most_free_cores_ + 1);
  // The first node also carries the scheduler's process, so its turn comes last.
  for (std::size_t turn = 1; turn <= rooms_.size(); ++turn) {
    const Room& room = rooms_[turn % rooms_.size()];
    auto& level = levels_[room.cores()];
    places_[index(room.node())] = level.insert(level.end(), &room);
  }
}

std::vector<const Room*> Rooms::largest(int cores) const {
  std::vector<const Room*> rooms;
  for (int level = most_free_cores_; level >= cores; --level) {
    rooms.insert(rooms.end(), levels_[level].begin(), levels_[level].end());
  }
  std::ranges::sort(rooms, {}, [](const Room* room) {
    return std::tuple(-room->free_cores(), -room->free_memory(), -room->free_gpus(), room->node());
  });
  return rooms;
}

void Rooms::take(const Claim& claim) {
  if (lost(claim.node)) return;
  Room& room = rooms_[index(claim.node)];
  room.take(claim);
  refile(room, room.free_cores() + claim.cores);
}

void Rooms::give_back(const Claim& claim) {
  if (lost(claim.node)) return;
  Room& room = rooms_[index(claim.node)];
  room.give_back(claim);
  refile(room, room.free_cores() - claim.cores);
  memory_ceiling_ = std::max(memory_ceiling_, room.free_memory());
}

void Rooms::lose(NodeId node) {
  const Room& room = rooms_[index(node)];
  lost_[index(node)] = true;
  --live_nodes_;
  free_cores_ -= room.free_cores();
  levels_[room.free_cores()].erase(places_[index(node)]);
  settle_most_free_cores();
}

void Rooms::refile(const Room& room, int cores_before) {
  auto& level = levels_[room.free_cores()];
  level.splice(level.end(), levels_[cores_before], places_[index(room.node())]);
  free_cores_ += room.free_cores() - cores_before;
  most_free_cores_ = std::max(most_free_cores_, room.free_cores());
  settle_most_free_cores();
}

void Rooms::settle_most_free_cores() {
  while (most_free_cores_ > 0 && levels_[most_free_cores_].empty()) --most_free_cores_;
}

}  // namespace watchbill::scheduling
