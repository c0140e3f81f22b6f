#include "schedule/ask.hpp"

#include <algorithm>

#include "schedule/fit.hpp"

namespace watchbill::scheduling {
namespace {

int gpus_in_first_slots(int count, int gpus, int slots) {
  return gpus / slots * count + std::min(count, gpus % slots);
}

// The lease's minimum rises to however many slots hold its minimum of GPUs.
void deal_gpus(Ask& ask, int gpus, int slots) {
  const int short_of_gpus = largest_where(0, slots, [&](int count) {
    return count == 0 || gpus_in_first_slots(count, gpus, slots) < ask.request->gpus.minimum;
  });
  ask.lease->gpus = gpus;
  ask.lease->slots = {std::max(ask.request->pool->workers.minimum, short_of_gpus + 1), slots};
}

void choose_engine(Ask& ask, const Rooms& empty) {
  const PoolRequest& pool = *ask.request->pool;
  Terms& terms = *ask.lease;
  const bool reachable = !pool.outside_driver || pool.driver_node;
  const auto holds_target = [&](const Room& room) {
    return (!pool.outside_driver || room.node() == pool.driver_node) &&
           slot_on_one_node(ask, room, terms.slots.target);
  };
  const bool roomy = empty.find(1, Rooms::First::emptiest, holds_target) != nullptr;
  const bool confined = empty.live_nodes() == 1 || !ask.request->may_span_nodes;
  terms.engine =
      pool.engine.value_or(reachable && (roomy || confined) ? Engine::embedded : Engine::dask);
  terms.one_node = terms.engine == Engine::embedded || !ask.request->may_span_nodes;
  terms.roomy_node = terms.one_node && roomy;
  terms.node = terms.engine == Engine::embedded ? pool.driver_node : std::nullopt;
}

// Takes as much memory as lets the minimum of workers fit.
bool choose_memory(Ask& ask, const Rooms& empty) {
  const auto fits_with = [&](std::optional<MiB> total) {
    const int parts = ask.request->pool->workers.target + (ask.has_driver() ? 1 : 0);
    if (total) ask.lease->memory = std::max<MiB>(1, *total / parts);
    choose_engine(ask, empty);
    return fit(ask, empty).has_value();
  };
  const auto& memory = ask.request->memory;
  if (!memory) return fits_with(std::nullopt);
  return fits_with(memory->minimum) &&
         fits_with(largest_where(memory->minimum, memory->target, fits_with));
}

void choose_terms(Ask& ask, const Rooms& empty) {
  const Range<int> workers = ask.request->pool->workers;
  const Range<int> gpus = ask.request->gpus;
  const int fewest_slots = gpus.target > 0 ? workers.minimum : workers.target;
  for (const int count : {gpus.target, gpus.minimum}) {
    for (int slots = workers.target; slots > 0; slots = next_narrower(slots, fewest_slots)) {
      deal_gpus(ask, count, slots);
      if (choose_memory(ask, empty)) return;
    }
  }
}

}  // namespace

Claim Ask::driver(NodeId node) const {
  const int cores = request->cores_per_task.minimum - request->pool->cores_per_worker;
  return {.node = node, .cores = std::max(0, cores), .memory = lease->memory, .shared = shared};
}

Claim Ask::slot(int number, NodeId node) const {
  const int slots = lease->slots.target;
  return {.node = node,
          .cores = request->pool->cores_per_worker,
          .gpus = lease->gpus / slots + (number < lease->gpus % slots ? 1 : 0),
          .memory = lease->memory,
          .shared = shared};
}

std::int64_t Ask::fewest_cores() const {
  if (!lease) return std::int64_t{request->tasks.minimum} * request->cores_per_task.minimum;
  return std::int64_t{lease->slots.minimum} * request->pool->cores_per_worker +
         (has_driver() ? driver({}).cores : 0);
}

Ask make_ask(const Plan& plan, const Request& request, const Rooms& empty) {
  Ask ask{.request = &request};
  for (const SharedId id : request.shared)
    ask.shared.push_back({id, plan.shared[index(id)].memory});
  if (request.pool) {
    ask.lease = Terms{};
    choose_terms(ask, empty);
  }
  return ask;
}

}  // namespace watchbill::scheduling
