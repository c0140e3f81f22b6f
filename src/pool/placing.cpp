// How the dispatcher deals pieces to workers. Lanes are served oldest first, and a lane that is
// left waiting reserves the workers that it waits for, so none is starved.
#include <algorithm>

#include "pool/dispatcher.hpp"
#include "pool/pacing.hpp"

namespace watchbill::pool {
namespace {

// What a long or unmeasured piece is booked at: more than any run of short ones adds up to.
constexpr Seconds indefinite = 1000;
constexpr Seconds to_move_a_byte = 1e-9;

Seconds expected_each(const Span& span, const Pacing& pacing) {
  const Packed& arguments = span.batch->arguments;
  const auto bytes =
      arguments.record.size() + (arguments.attachment ? arguments.attachment->size() : 0);
  const Seconds each =
      span.group().pace.value_or(indefinite) +
      to_move_a_byte * static_cast<double>(bytes) / static_cast<double>(span.batch->count());
  return each < pacing.long_piece ? each : indefinite;
}

bool is_on(const Slot& slot, const Needs& needs) {
  return needs.node.empty() || needs.node == slot.node;
}

}  // namespace

void Dispatcher::place(Seconds now) {
  const auto lanes = backlog_.ready_lanes();
  if (lanes.empty()) return;
  for (Lane* lane : lanes) {
    lane->front().group().needs.alone ? place_alone(*lane, now) : place_shared(*lane, now);
  }
  for (Worker& worker : workers_) worker.reserved = false;
}

void Dispatcher::place_shared(Lane& lane, Seconds now) {
  const Needs needs = lane.front().group().needs;
  const auto threads = static_cast<std::uint64_t>(terms_.threads);
  const auto deal = [&](auto&& wants) {
    Crew takers;
    for (std::size_t turn = 0; turn < workers_.size() && lane.ready() > 0; ++turn) {
      Worker& worker = workers_[(warmest_ + turn) % workers_.size()];
      if (worker.open() && is_on(worker.slot, needs) && wants(worker)) takers.push_back(&worker);
    }
    for (std::size_t left = takers.size(); left > 0 && lane.ready() > 0; --left) {
      feed(*takers[takers.size() - left], lane, (lane.pieces() + left - 1) / left, now);
    }
  };
  deal([](const Worker& worker) { return worker.load.pieces() == 0; });
  deal([&](const Worker& worker) { return worker.load.pieces() < threads; });
  deal([&](const Worker& worker) {
    const Seconds expected = worker.load.expected() / static_cast<double>(threads);
    return !worker.draining &&
           (worker.load.pieces() <= threads || expected <= pacing(worker.slot.tunnelled).bundle);
  });
  if (lane.ready() == 0) return;
  for (Worker& worker : workers_) worker.reserved |= is_on(worker.slot, needs);
}

void Dispatcher::feed(Worker& worker, Lane& lane, std::uint64_t most, Seconds now) {
  const Pacing limits = pacing(worker.slot.tunnelled);
  const auto threads = static_cast<std::uint64_t>(terms_.threads);
  Seconds budget = limits.bundle * static_cast<double>(threads);
  SendBundle bundle{worker.slot.worker};
  while (most > 0 && lane.ready() > 0) {
    const Seconds each = expected_each(lane.front(), limits);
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
  bundle.resume = std::exchange(worker.dropping, false);
  // A driver that waits for each result should not have to take turns on a core with its worker.
  warmest_ = &worker - workers_.data() + (worker.slot.beside_driver ? 1 : 0);
  orders_.emplace_back(std::move(bundle));
}

void Dispatcher::place_alone(Lane& lane, Seconds now) {
  const Needs needs = lane.front().group().needs;
  const auto is_free = [](const Worker* one) { return one->open() && one->load.pieces() == 0; };
  while (lane.ready() > 0) {
    const Crew crew = crew_for(needs);
    if (crew.empty()) return;
    if (!std::ranges::all_of(crew, is_free)) {
      for (Worker& worker : workers_) {
        const bool could_serve = crew.size() == 1
                                     ? is_on(worker.slot, needs) && worker.slot.gpus >= needs.gpus
                                     : worker.slot.node == crew[0]->slot.node;
        worker.reserved |= could_serve;
      }
      return;
    }
    Worker& runner = *crew[0];
    Span span = lane.take(1);
    for (std::size_t other = 1; other < crew.size(); ++other) {
      crew[other]->lent = true;
      runner.lenders.push_back(crew[other]->slot.worker);
    }
    runner.alone = true;
    runner.timeout = span.group().timeout;
    runner.kill_at = now + runner.timeout;
    deadline_ = std::min(deadline_, runner.kill_at);
    runner.load.add(span, now, indefinite);
    orders_.emplace_back(SendBundle{runner.slot.worker,
                                    {std::move(span)},
                                    runner.lenders,
                                    std::exchange(runner.dropping, false)});
  }
}

// Workers of one node whose shares add up to the needs, as few of them busy as can be. Empty if no
// node has enough.
Dispatcher::Crew Dispatcher::crew_for(const Needs& needs, const Worker* without) {
  const auto is_busy = [](const Worker* one) { return !one->open() || one->load.pieces() > 0; };
  std::map<std::string_view, Crew> nodes;
  for (Worker& worker : workers_) {
    if (worker.present() && &worker != without && is_on(worker.slot, needs)) {
      nodes[worker.slot.node].push_back(&worker);
    }
  }
  Crew best;
  for (auto& [name, candidates] : nodes) {
    std::ranges::stable_sort(candidates, {}, [&](const Worker* worker) {
      return std::pair(is_busy(worker), needs.gpus > 0 ? -worker->slot.gpus : worker->slot.gpus);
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
    if (lacks_room() || lacking.gpus > 0) continue;
    if (best.empty() ||
        std::ranges::count_if(crew, is_busy) < std::ranges::count_if(best, is_busy)) {
      best = std::move(crew);
    }
  }
  return best;
}

}  // namespace watchbill::pool
