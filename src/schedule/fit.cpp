#include "schedule/fit.hpp"

#include <span>

namespace watchbill::scheduling {
namespace {

using Candidates = std::span<const Room* const>;

// One choice from each of a request's ranges.
struct Width {
  int tasks = 1;
  int cores_per_task = 1;
  int gpus = 0;
  std::optional<MiB> memory;
};

// Tasks `first` to `first + count`, with their even part of the GPUs and memory.
Claim claim_for(const Ask& ask, const Width& width, int first, int count, NodeId node) {
  const auto part = [&](std::int64_t total) {
    const auto up_to = [&](int task) { return (total * task + width.tasks - 1) / width.tasks; };
    return count == width.tasks ? total : up_to(first + count) - up_to(first);
  };
  Claim claim{.node = node,
              .tasks = count,
              .cores = count * width.cores_per_task,
              .gpus = static_cast<int>(part(width.gpus))};
  if (width.memory) claim.memory = part(*width.memory);
  if (first == 0) claim.shared = ask.shared;  // only the step's own process reads them
  return claim;
}

int places_in(const Room& room, const Ask& ask, int cores_per_task) {
  return std::min(room.free_cores() / cores_per_task, ask.request->max_tasks_per_node);
}

// Fills each room in turn, and says whether every task found a place.
bool lay_out(const Ask& ask, const Width& width, Candidates rooms, Grant* grant = nullptr) {
  int placed = 0;
  for (const Room* room : rooms) {
    const auto claim = [&](int count) {
      return claim_for(ask, width, placed, count, room->node());
    };
    const int most = std::min(width.tasks - placed, places_in(*room, ask, width.cores_per_task));
    const int count = largest_where(0, most, [&](int tasks) { return room->holds(claim(tasks)); });
    if (count > 0 && grant != nullptr) grant->push_back(claim(count));
    placed += count;
    if (placed == width.tasks) return true;
  }
  return false;
}

// A step that runs narrow keeps no more GPUs for each task than it asked for.
Width add_gpus_and_memory(const Ask& ask, Width width, Candidates rooms) {
  const Request& request = *ask.request;
  const auto in_proportion = static_cast<int>(
      (std::int64_t{request.gpus.target} * width.tasks + request.tasks.target - 1) /
      request.tasks.target);
  width.gpus = largest_where(width.gpus, std::max(width.gpus, in_proportion), [&](int gpus) {
    return lay_out(ask, {width.tasks, width.cores_per_task, gpus, width.memory}, rooms);
  });
  if (request.memory) {
    width.memory = largest_where(request.memory->minimum, request.memory->target, [&](MiB memory) {
      return lay_out(ask, {width.tasks, width.cores_per_task, width.gpus, memory}, rooms);
    });
  }
  return width;
}

// Tasks give way before cores per task do. The largest room comes first.
std::optional<Grant> fit_tasks(const Ask& ask, Candidates rooms) {
  if (rooms.empty()) return std::nullopt;
  const Request& request = *ask.request;
  Width width{.gpus = request.gpus.minimum};
  if (request.memory) width.memory = request.memory->minimum;
  for (int cores = std::min(request.cores_per_task.target, rooms.front()->free_cores());
       cores >= request.cores_per_task.minimum; --cores) {
    std::int64_t places = 0;
    for (const Room* room : rooms) places += places_in(*room, ask, cores);
    width.cores_per_task = cores;
    for (width.tasks = static_cast<int>(std::min<std::int64_t>(request.tasks.target, places));
         width.tasks >= request.tasks.minimum;
         width.tasks = next_narrower(width.tasks, request.tasks.minimum)) {
      if (!lay_out(ask, width, rooms)) continue;
      Grant grant;
      lay_out(ask, add_gpus_and_memory(ask, width, rooms), rooms, &grant);
      return grant;
    }
  }
  return std::nullopt;
}

std::optional<Grant> fit_at_target(const Ask& ask, const Rooms& rooms, const Search& search) {
  const Request& request = *ask.request;
  const auto cores = std::int64_t{request.tasks.target} * request.cores_per_task.target;
  if (cores > rooms.most_free_cores() || request.tasks.target > request.max_tasks_per_node)
    return std::nullopt;
  Claim claim{.tasks = request.tasks.target,
              .cores = static_cast<int>(cores),
              .gpus = request.gpus.target,
              .shared = ask.shared};
  if (request.memory) claim.memory = request.memory->target;
  if (claim.memory > rooms.memory_ceiling()) return std::nullopt;
  const Room* room = rooms.find(claim.cores, search.first, [&](const Room& candidate) {
    return candidate.holds(claim) && search.allows(candidate);
  });
  if (room == nullptr) return std::nullopt;
  claim.node = room->node();
  return Grant{claim};
}

bool is_rigid(const Request& request) {
  const auto fixed = [](const auto& range) { return range.minimum == range.target; };
  return fixed(request.tasks) && fixed(request.cores_per_task) && fixed(request.gpus) &&
         (!request.memory || fixed(*request.memory));
}

// Deals the slots round the rooms, starting where the driver is.
std::optional<Grant> slot_across_nodes(const Ask& ask, Candidates candidates) {
  std::optional<Grant> grant;
  std::size_t at = 0;
  while (at < candidates.size() && !(grant = slot_on_one_node(ask, *candidates[at], 1))) ++at;
  if (!grant) return std::nullopt;
  std::vector<Room> rooms;
  for (const Room* room : candidates) rooms.push_back(*room);
  for (const Claim& claim : *grant) rooms[at].take(claim);
  for (int slot = 1; slot < ask.lease->slots.minimum; ++slot) {
    std::size_t tried = 0;
    do {
      if (tried++ == rooms.size()) return std::nullopt;
      at = (at + 1) % rooms.size();
    } while (!rooms[at].holds(ask.slot(slot, {})));
    rooms[at].take(grant->emplace_back(ask.slot(slot, rooms[at].node())));
  }
  return grant;
}

std::optional<Grant> fit_across_nodes(const Ask& ask, const Rooms& rooms, const Search& search) {
  auto candidates = rooms.largest(ask.lease ? ask.request->pool->cores_per_worker
                                            : ask.request->cores_per_task.minimum);
  std::erase_if(candidates, [&](const Room* room) { return !search.allows(*room); });
  return ask.lease ? slot_across_nodes(ask, candidates) : fit_tasks(ask, candidates);
}

}  // namespace

std::int64_t cores_of(const Grant& grant) {
  std::int64_t cores = 0;
  for (const Claim& claim : grant) cores += claim.cores;
  return cores;
}

std::optional<Grant> slot_on_one_node(const Ask& ask, Room room, int slots) {
  if (std::int64_t{slots} * ask.request->pool->cores_per_worker > room.free_cores()) {
    return std::nullopt;
  }
  Grant grant;
  if (ask.has_driver()) grant.push_back(ask.driver(room.node()));
  for (int slot = 0; slot < slots; ++slot) grant.push_back(ask.slot(slot, room.node()));
  for (const Claim& claim : grant) {
    if (!room.holds(claim)) return std::nullopt;
    room.take(claim);
  }
  return grant;
}

std::optional<Grant> fit_on(const Ask& ask, const Room& room) {
  if (ask.fewest_cores() > room.free_cores()) return std::nullopt;
  if (!ask.lease) {
    const Room* const only = &room;
    return fit_tasks(ask, Candidates(&only, 1));
  }
  const Terms& terms = *ask.lease;
  if (terms.engine == Engine::embedded && !ask.has_driver() && terms.node != room.node()) {
    return std::nullopt;
  }
  auto grant = slot_on_one_node(ask, room, terms.slots.minimum);
  if (grant && terms.roomy_node && !slot_on_one_node(ask, room.emptied(), terms.slots.target)) {
    return std::nullopt;
  }
  return grant;
}

std::optional<Grant> fit(const Ask& ask, const Rooms& rooms, const Search& search) {
  const auto cores = ask.fewest_cores();
  if (cores > rooms.free_cores()) return std::nullopt;
  std::optional<Grant> grant;
  if (!ask.lease) grant = fit_at_target(ask, rooms, search);
  if (grant) return grant;
  if (ask.spans_nodes()) return fit_across_nodes(ask, rooms, search);
  if (cores > rooms.most_free_cores() || (!ask.lease && is_rigid(*ask.request))) return grant;
  rooms.find(static_cast<int>(cores), Rooms::First::emptiest, [&](const Room& room) {
    return search.allows(room) && (grant = fit_on(ask, room)).has_value();
  });
  return grant;
}

}  // namespace watchbill::scheduling
