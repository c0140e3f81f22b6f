#include "schedule/room.hpp"

#include <algorithm>

namespace watchbill::scheduling {

Room::Room(NodeId node, const Capacity& capacity)
    : node_(node),
      cores_(static_cast<int>(capacity.core_sockets.size())),
      gpus_(capacity.gpus),
      memory_(capacity.memory),
      free_cores_(cores_),
      free_gpus_(gpus_),
      free_memory_(memory_) {}

MiB Room::memory_left(std::span<const Input> shared, int more_undeclared_cores) const {
  MiB missing = 0;
  for (const Input& input : shared) missing += uses(input.id) ? 0 : input.memory;
  // A new input may not take what running steps were promised.
  if (missing > free_memory_) return free_memory_ - missing;
  const MiB rest = memory_ - shared_ - missing;
  return rest - declared_ -
         rest * (undeclared_cores_ + more_undeclared_cores) / std::max(cores_, 1);
}

MiB Room::free_memory(std::span<const Input> shared) const {
  return shared.empty() ? free_memory_ : memory_left(shared, 0);
}

MiB Room::memory_share(int cores) const { return (memory_ - shared_) * cores / cores_; }

bool Room::uses(SharedId input) const {
  return std::ranges::any_of(users_, [&](const auto& entry) { return entry.first == input; });
}

Room Room::emptied() const {
  return {node_, {.core_sockets = std::vector<int>(cores_), .memory = memory_, .gpus = gpus_}};
}

bool Room::holds(const Claim& claim) const {
  if (claim.cores > free_cores_ || claim.gpus > free_gpus_) return false;
  return claim.memory ? *claim.memory <= free_memory(claim.shared)
                      : memory_left(claim.shared, claim.cores) >= 0;
}

void Room::change(const Claim& claim, int sign) {
  free_cores_ -= sign * claim.cores;
  free_gpus_ -= sign * claim.gpus;
  declared_ += sign * claim.memory.value_or(0);
  if (!claim.memory) undeclared_cores_ += sign * claim.cores;
  for (const Input& input : claim.shared) {
    const auto entry = std::ranges::find(users_, input.id, &std::pair<SharedId, int>::first);
    if (entry == users_.end()) {
      users_.emplace_back(input.id, 1);
      shared_ += input.memory;
      continue;
    }
    entry->second += sign;
    if (entry->second == 0) {
      users_.erase(entry);
      shared_ -= input.memory;
    }
  }
  free_memory_ = memory_ - shared_ - declared_ - memory_share(undeclared_cores_);
}

}  // namespace watchbill::scheduling
