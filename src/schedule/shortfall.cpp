#include "schedule/shortfall.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace watchbill::scheduling {
namespace {

struct Resource {
  std::string (*show)(std::int64_t);
  const char* declaration;
  std::int64_t needed = 0;       // in all
  std::int64_t on_one_node = 0;  // the part of that which cannot be divided
  std::int64_t total = 0;
  std::int64_t most = 0;  // on any node

  void count(std::int64_t amount) {
    total += amount;
    most = std::max(most, amount);
  }
};

struct Resources {
  Resource cores{[](std::int64_t count) { return count_of(count, "core"); }, "cores or tasks"};
  Resource gpus{[](std::int64_t count) { return count_of(count, "GPU"); }, "GPUs"};
  Resource memory{[](MiB size) { return format_size(size) + " of memory"; }, "memory"};
};

Resources needs_of(const Ask& ask, MiB shared) {
  const Request& request = *ask.request;
  Resources needs;
  auto& [cores, gpus, memory] = needs;
  cores.needed = ask.fewest_cores();
  gpus.needed = request.gpus.minimum;
  if (ask.lease) {
    const int drivers = ask.has_driver() ? 1 : 0;
    cores.declaration = "workers";
    cores.on_one_node = request.pool->cores_per_worker + drivers * ask.driver({}).cores;
    gpus.on_one_node = ask.slot(0, {}).gpus;
    memory.needed = ask.lease->memory.value_or(0) * (ask.lease->slots.minimum + drivers);
    memory.on_one_node = ask.lease->memory.value_or(0) * (1 + drivers);
  } else {
    cores.on_one_node = request.cores_per_task.minimum;
    gpus.on_one_node = gpus.needed / request.tasks.target;
    memory.needed = request.memory ? request.memory->minimum : 0;
    memory.on_one_node = memory.needed / request.tasks.target;
  }
  memory.needed += shared;
  memory.on_one_node += shared;
  if (!ask.spans_nodes()) {
    for (Resource* resource : {&cores, &gpus, &memory}) resource->on_one_node = resource->needed;
  }
  return needs;
}

}  // namespace

Shortfall find_shortfall(const Ask& ask, const Rooms& rooms, Of of) {
  const bool embedded = ask.lease && ask.lease->engine == Engine::embedded;
  if (embedded && !ask.has_driver() && !ask.lease->node) {
    return {"the embedded engine works only on its caller's node, which is outside the allocation",
            "use the dask engine, or leave the engine unset"};
  }
  MiB shared = 0;
  for (const Input& input : ask.shared) shared += input.memory;
  Resources all = needs_of(ask, shared);
  for (const Room* room : rooms.largest(0)) {
    if (ask.lease && ask.lease->node && ask.lease->node != room->node()) continue;
    all.cores.count(room->free_cores());
    all.gpus.count(room->free_gpus());
    all.memory.count(std::max<MiB>(0, room->free_memory(ask.shared) + shared));
  }

  const char* const free = of == Of::free_room ? " free" : "";
  const auto needed = [&](const Resource& resource, std::int64_t amount) {
    const bool with_shared = &resource == &all.memory && shared > 0;
    return resource.show(amount) +
           (with_shared ? fmt::format(" ({} of it for shared inputs)", format_size(shared)) : "");
  };
  const char* const or_dask = embedded && rooms.live_nodes() > 1 && ask.request->pool->engine
                                  ? ", use the dask engine"
                                  : "";
  for (const Resource* resource : {&all.cores, &all.gpus, &all.memory}) {
    if (resource->on_one_node > resource->most) {
      return {fmt::format("it needs {} on one node, and no node has more than {}{}",
                          needed(*resource, resource->on_one_node), resource->show(resource->most),
                          free),
              fmt::format("lower its minimum of {}{}, or request larger nodes",
                          resource->declaration, or_dask)};
    }
    if (resource->needed > resource->total) {
      return {
          fmt::format("it needs {}, and the allocation has {}{}",
                      needed(*resource, resource->needed), resource->show(resource->total), free),
          fmt::format("lower its minimum of {}, or request more nodes", resource->declaration)};
    }
  }
  const auto nodes = ask.spans_nodes() ? static_cast<std::int64_t>(rooms.live_nodes()) : 1;
  if (const int most = ask.request->max_tasks_per_node; ask.request->tasks.minimum > most * nodes) {
    return {
        fmt::format("it needs {}, and max_mpi_tasks_per_node allows {} on each of {}",
                    count_of(ask.request->tasks.minimum, "task"), most, count_of(nodes, "node")),
        "lower its minimum of tasks, or request more nodes"};
  }
  std::string together = all.cores.show(all.cores.needed);
  if (all.gpus.needed > 0) together += ", " + all.gpus.show(all.gpus.needed);
  together += ask.request->memory ? " and " + needed(all.memory, all.memory.needed)
                                  : " and their share of memory";
  return {fmt::format("it needs {}, and {} them{} together", together,
                      ask.spans_nodes() ? "the nodes do not have" : "no node has", free),
          "lower its minimums, or request larger nodes"};
}

}  // namespace watchbill::scheduling
