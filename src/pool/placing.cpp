// How the dispatcher deals pieces to workers. Lanes are served oldest first, and a lane that is
// left waiting reserves the workers that it waits for, so none is starved.
#include <algorithm>
#include <ranges>

#include "pool/dispatcher.hpp"

namespace watchbill::pool {
namespace {

constexpr Seconds to_move_a_byte = 1e-9;

Seconds expected_each(const Span& span) {
  const Packed& arguments = span.batch->arguments;
  const auto bytes =
      arguments.record.size() + (arguments.attachment ? arguments.attachment->size() : 0);
  const Seconds each =
      span.group().pace.value_or(pacing::indefinite) +
      to_move_a_byte * static_cast<double>(bytes) / static_cast<double>(span.batch->count());
  return each < pacing::long_piece ? each : pacing::indefinite;
}

// The nodes that a piece may run on.
auto nodes_for(const Needs& needs, Workers& workers) {
  auto& nodes = workers.nodes();
  const auto [begin, end] =
      needs.node.empty() ? std::pair(nodes.begin(), nodes.end()) : nodes.equal_range(needs.node);
  return std::ranges::subrange(begin, end) | std::views::values;
}

bool is_available(const Crew& crew) {
  return !crew.empty() && std::ranges::all_of(crew, &Worker::available);
}

// Workers of the node whose shares add up to the needs, as few of them busy as can be. The first
// is the one to run the piece. Empty if the node has too little.
Crew crew_on(const WorkerNode& node, const Needs& needs, const Worker* without = nullptr) {
  Crew candidates = node.workers;
  std::erase_if(candidates, [&](const Worker* one) { return !one->present() || one == without; });
  std::ranges::stable_sort(candidates, {}, [&](const Worker* one) {
    return std::tuple(!one->available(), needs.gpus > 0 ? -one->slot.gpus : one->slot.gpus,
                      needs.fresh && one->used);
  });
  Crew crew;
  Needs lacking = needs;
  const auto lacks_room = [&] { return crew.empty() || lacking.cores > 0 || lacking.memory > 0; };
  const auto enlist = [&](Worker*& candidate) {
    lacking.cores -= candidate->slot.cores;
    lacking.memory -= candidate->slot.memory;
    lacking.gpus -= candidate->slot.gpus;
    crew.push_back(std::exchange(candidate, nullptr));
  };
  for (Worker*& candidate : candidates) {
    if (lacking.gpus > 0 && candidate->slot.gpus > 0) enlist(candidate);
  }
  for (Worker*& candidate : candidates) {
    if (candidate != nullptr && lacks_room()) enlist(candidate);
  }
  return lacks_room() || lacking.gpus > 0 ? Crew{} : crew;
}

}  // namespace

void Dispatcher::place(Seconds now) {
  for (Lane* lane : backlog_.ready_lanes()) {
    if (workers_.takers().empty()) break;
    lane->front().group().needs.alone ? place_alone(*lane, now) : place_shared(*lane, now);
  }
  if (!std::exchange(has_reserved_, false)) return;
  for (auto& [name, node] : workers_.nodes()) node.reserved_from = WorkerNode::unreserved;
}

void Dispatcher::reserve(WorkerNode& node, int gpus) {
  node.reserved_from = std::min(node.reserved_from, gpus);
  has_reserved_ = true;
}

// Idle workers are served first, then those with a thread free, and then the rest.
void Dispatcher::place_shared(Lane& lane, Seconds now) {
  const Needs needs = lane.front().group().needs;
  const auto deal = [&](std::uint64_t load_below) {
    if (lane.ready() == 0) return;
    const Crew takers = takers_for(needs, load_below, lane.pieces());
    for (std::size_t left = takers.size(); left > 0 && lane.ready() > 0; --left) {
      feed(*takers[takers.size() - left], lane, (lane.pieces() + left - 1) / left, now);
    }
  };
  if (workers_.idle() > 0) deal(1);
  if (terms_.threads > 1) deal(terms_.threads);
  deal(std::numeric_limits<std::uint64_t>::max());
  if (lane.ready() == 0) return;
  for (WorkerNode& node : nodes_for(needs, workers_)) reserve(node, 0);
}

Crew Dispatcher::takers_for(const Needs& needs, std::uint64_t load_below, std::uint64_t most) {
  Crew takers;
  const auto take_from = [&](auto&& candidates) {
    for (Worker* const one : candidates) {
      if (takers.size() == most) return;
      if (one->standing.taker && !one->reserved() && one->load.pieces() < load_below) {
        takers.push_back(one);
      }
    }
  };
  if (needs.node.empty()) {
    const auto& all = workers_.takers();
    const auto warmest = all.lower_bound(warmest_);
    take_from(std::ranges::subrange(warmest, all.end()) | std::views::values);
    take_from(std::ranges::subrange(all.begin(), warmest) | std::views::values);
  } else {
    for (const WorkerNode& node : nodes_for(needs, workers_)) {
      if (node.takers > 0) take_from(node.workers);
    }
  }
  return takers;
}

void Dispatcher::feed(Worker& worker, Lane& lane, std::uint64_t most, Seconds now) {
  using pacing::indefinite;
  const auto threads = static_cast<std::uint64_t>(terms_.threads);
  Seconds budget = pacing::bundle * static_cast<double>(threads);
  SendBundle bundle{worker.slot.worker};
  most = std::min(most, worker.pieces_left());
  while (most > 0 && lane.ready() > 0) {
    const Seconds each = expected_each(lane.front());
    std::uint64_t count = threads - std::min(threads, worker.load.pieces());
    if (each < indefinite && worker.load.expected() < indefinite && !worker.stalled) {
      const auto affordable = static_cast<std::uint64_t>(std::max(budget, 0.0) / each);
      count = std::max({count, affordable, std::uint64_t{bundle.spans.empty() ? 1U : 0U}});
    }
    if (count == 0) break;
    const Span& span = bundle.spans.emplace_back(lane.take(std::min({count, most, lane.ready()})));
    worker.load.add(span, now, each);
    budget -= each * static_cast<double>(span.count);
    most -= span.count;
  }
  if (bundle.spans.empty()) return;
  // A driver that waits for each result should not have to take turns on a core with its worker.
  warmest_ = WorkerId{index(worker.slot.worker) + (worker.slot.beside_driver ? 1 : 0)};
  send(worker, std::move(bundle));
}

void Dispatcher::send(Worker& worker, SendBundle bundle) {
  bundle.resume = std::exchange(worker.dropping, false);
  worker.used |= !bundle.spans.front().group().needs.fresh;
  workers_.update(worker);
  orders_.emplace_back(std::move(bundle));
}

void Dispatcher::place_alone(Lane& lane, Seconds now) {
  const Needs needs = lane.front().group().needs;
  while (lane.ready() > 0) {
    const Crew crew = available_crew(needs);
    if (crew.empty()) return reserve_crew(needs);
    Worker& runner = *crew[0];
    // A fork of a used worker would inherit the locks and thread pools that earlier pieces left.
    if (needs.fresh && runner.used) {
      if (renewing_ >= lane.ready()) return;
      retire(runner);
      ++renewing_;
      continue;
    }
    Span span = lane.take(1);
    for (Worker* const lender : crew | std::views::drop(1)) {
      lender->lent = true;
      workers_.update(*lender);
      runner.lenders.push_back(lender->slot.worker);
    }
    runner.alone = true;
    runner.timeout = span.group().timeout;
    runner.kill_at = now + runner.timeout;
    deadline_ = std::min(deadline_, runner.kill_at);
    runner.load.add(span, now, pacing::indefinite);
    send(runner, {runner.slot.worker, {std::move(span)}, runner.lenders});
  }
}

Crew Dispatcher::available_crew(const Needs& needs) {
  Crew found;
  for (const WorkerNode& node : nodes_for(needs, workers_)) {
    if (node.idle == 0) continue;
    Crew crew = crew_on(node, needs);
    if (!is_available(crew)) continue;
    if (!needs.fresh || !crew[0]->used) return crew;
    found = std::move(crew);
  }
  return found;
}

// A piece for one worker takes the next that is free anywhere. A wider one waits for the node where
// it lacks the fewest.
void Dispatcher::reserve_crew(const Needs& needs) {
  Crew best;
  auto fewest = std::numeric_limits<std::ptrdiff_t>::max();
  for (const WorkerNode& node : nodes_for(needs, workers_)) {
    Crew crew = crew_on(node, needs);
    const auto lacking = std::ssize(crew) - std::ranges::count_if(crew, &Worker::available);
    if (crew.empty() || lacking >= fewest) continue;
    best = std::move(crew);
    fewest = lacking;
    if (fewest == 1) break;
  }
  if (best.size() > 1) reserve(*best[0]->node, 0);
  if (best.size() != 1) return;
  for (WorkerNode& node : nodes_for(needs, workers_)) reserve(node, needs.gpus);
}

bool Dispatcher::could_run(const Needs& needs, const Worker* without) {
  return std::ranges::any_of(nodes_for(needs, workers_), [&](const WorkerNode& node) {
    return !crew_on(node, needs, without).empty();
  });
}

}  // namespace watchbill::pool
