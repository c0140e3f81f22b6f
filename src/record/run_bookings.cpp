// The part of RunState that follows leases, and who holds which cores and memory.
#include <algorithm>
#include <cstdlib>

#include "record/run_state.hpp"

namespace watchbill {
namespace {

constexpr std::int64_t the_step_itself = -1;

}  // namespace

void RunState::take(std::size_t step, const events::LeaseOpened& event) {
  auto& lease = steps[step].lease;
  if (!lease) lease.emplace();
  lease->engine = event.engine;
  lease->target = event.target;
}

void RunState::take(std::size_t step, const events::WorkerStarted& event) {
  if (!steps[step].lease) steps[step].lease.emplace();
  book(step, event.worker, {.node = event.node, .cores = event.cores, .memory = event.memory});
}

void RunState::take(std::size_t step, const events::WorkerReturned& event) {
  if (steps[step].lease) release_worker(step, event.worker, "");
}

void RunState::take(std::size_t step, const events::WorkerLost& event) {
  auto& lease = steps[step].lease;
  if (!lease) return;
  ++lease->workers_lost;
  if (event.cause == "memory") lease->ran_out_of_memory = true;
  release_worker(step, event.worker, event.detail);
}

void RunState::take(std::size_t step, const events::Pieces& event) {
  auto& lease = steps[step].lease;
  if (!lease) return;
  lease->submitted = event.submitted.value_or(lease->submitted);
  lease->done = event.done.value_or(lease->done);
  lease->failed = event.failed.value_or(lease->failed);
  if (spans_ == Spans::skip) return;
  for (const auto& [bin, count] : event.durations) {
    const auto k = std::clamp(std::strtol(bin.c_str(), nullptr, 10), -64L, 64L);
    lease->durations[static_cast<int>(k)] += count;
  }
  lease->spans.insert(lease->spans.end(), event.spans.begin(), event.spans.end());
}

void RunState::take(std::size_t step, const events::PieceFailed& event) {
  if (auto& lease = steps[step].lease) {
    const auto where = event.node ? " on " + *event.node : "";
    lease->failures.push_back(event.piece + where + ": " + event.error);
  }
}

void RunState::take(std::size_t step, const events::LeaseClosed& event) {
  auto& lease = steps[step].lease;
  if (!lease) return;
  release_all(step, true);
  lease->cost = event.cost;
  lease->worker_peak = event.cost.peak_worker_memory_mib;
  lease->advice = event.cost.advice;
}

void RunState::book(std::size_t step, std::optional<std::int64_t> worker,
                    const events::BookedShare& share) {
  const auto node = node_by_name_.find(share.node);
  if (node == node_by_name_.end()) return;
  auto& holders = nodes[node->second].holders;
  Booking booking{.step = step,
                  .worker = worker,
                  .node = node->second,
                  .cores = share.cores,
                  .memory = share.memory,
                  .start = now};
  std::erase_if(booking.cores, [&](int core) { return core < 0 || core >= std::ssize(holders); });
  auto& held = usage_now();
  for (const int core : booking.cores) held.cores += holders[core]++ == 0 ? 1 : 0;
  held.booked += booking.memory;
  if (auto& lease = steps[step].lease; worker) {
    lease->most_workers = std::max(lease->most_workers, ++lease->workers);
  }
  open_.emplace(std::pair(step, worker.value_or(the_step_itself)), bookings.size());
  bookings.push_back(std::move(booking));
}

void RunState::release(std::size_t booking) {
  auto& ended = bookings[booking];
  auto& held = usage_now();
  for (const int core : ended.cores) held.cores -= --nodes[ended.node].holders[core] == 0 ? 1 : 0;
  held.booked -= ended.memory;
  if (ended.worker) --steps[ended.step].lease->workers;
  ended.end = now;
}

void RunState::release_worker(std::size_t step, std::int64_t worker, const std::string& loss) {
  const auto found = open_.find({step, worker});
  if (found == open_.end()) return;
  bookings[found->second].loss = loss;
  release(found->second);
  open_.erase(found);
}

void RunState::release_all(std::size_t step, bool only_workers) {
  auto entry = open_.lower_bound({step, only_workers ? 0 : the_step_itself});
  while (entry != open_.end() && entry->first.first == step) {
    release(entry->second);
    entry = open_.erase(entry);
  }
}

Usage& RunState::usage_now() {
  if (auto last = usage.back(); last.at < now) {
    core_seconds_ += last.cores * (now - last.at);
    last.at = now;
    usage.push_back(last);
  }
  return usage.back();
}

double RunState::core_use() const {
  const double booked = core_seconds_ + usage.back().cores * (now - usage.back().at);
  return cores > 0 && now > 0 ? booked / (cores * now) : 0;
}

}  // namespace watchbill
