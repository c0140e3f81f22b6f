#include "schedule/backlog.hpp"

#include <algorithm>
#include <tuple>

namespace watchbill::scheduling {
namespace {

// Longest remaining path first. Among equals the larger goes first, since small steps fill gaps.
std::vector<StepId> by_critical_path(const Plan& plan, const Graph& graph, const Policy& policy) {
  const auto lengths = path_lengths(graph, guess_missing(policy.durations));
  std::vector<std::tuple<Seconds, std::int64_t, MiB, StepId>> keys;
  keys.reserve(lengths.size());
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const Request& request = plan.steps[i].request;
    const auto cores =
        request.pool ? std::int64_t{request.pool->workers.minimum} * request.pool->cores_per_worker
                     : request.target_cores();
    keys.emplace_back(-lengths[i], -cores, request.memory ? -request.memory->minimum : 0,
                      static_cast<StepId>(i));
  }
  std::ranges::sort(keys);
  std::vector<StepId> order;
  order.reserve(keys.size());
  for (const auto& key : keys) order.push_back(std::get<StepId>(key));
  return order;
}

}  // namespace

Backlog::Backlog(const Plan& plan, const Graph& graph, const Policy& policy)
    : graph_(graph), entries_(plan.steps.size()), ready_(plan.steps.size()) {
  if (policy.ordering == Policy::Ordering::first_come) next_arrival_ = 0;
  Rank rank = 0;
  for (const StepId step : policy.ordering == Policy::Ordering::critical_path
                               ? by_critical_path(plan, graph, policy)
                               : graph.order) {
    entries_[index(step)].rank = rank++;
  }
  // A finished step that is ordered after an unfinished one stays, to pass that order on.
  for (const StepId step : graph.order) {
    Entry& entry = entries_[index(step)];
    for (const Edge edge : graph.before[index(step)]) entry.unmet += pending(edge.step) ? 1 : 0;
    const Request& request = plan.step(step).request;
    entry.width = request.pool ? request.pool->cores_per_worker : request.cores_per_task.minimum;
    entry.pending = entry.unmet > 0 || !graph.finished[index(step)];
  }
}

void Backlog::open(Seconds now) {
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].pending && entries_[i].unmet == 0) make_ready(static_cast<StepId>(i), now);
  }
}

void Backlog::make_ready(StepId step, Seconds now) {
  Entry& entry = entries_[index(step)];
  if (next_arrival_) entry.rank = (*next_arrival_)++;
  entry.ready_since = now;
  ready_.insert(entry.rank, step, entry.width);
}

void Backlog::remove(StepId step) {
  Entry& entry = entries_[index(step)];
  entry.pending = false;
  if (entry.unmet == 0) ready_.erase(entry.rank);
}

std::vector<StepId> Backlog::settle(StepId step, bool passed, Seconds now) {
  std::vector<StepId> blocked;
  std::vector<std::pair<StepId, bool>> over;
  const auto pass_on = [&](StepId from, bool from_passed) {
    for (const Edge edge : graph_.after[index(from)]) {
      Entry& entry = entries_[index(edge.step)];
      if (!entry.pending) continue;
      const bool finished = graph_.finished[index(edge.step)];
      if (edge.blocks && !from_passed) {
        entry.pending = false;
        over.emplace_back(edge.step, false);
        if (!finished) blocked.push_back(edge.step);
      } else if (--entry.unmet == 0) {
        if (finished) {
          entry.pending = false;
          over.emplace_back(edge.step, true);
        } else {
          make_ready(edge.step, now);
        }
      }
    }
  };
  pass_on(step, passed);
  while (!over.empty()) {
    const auto next = over.back();
    over.pop_back();
    pass_on(next.first, next.second);
  }
  return blocked;
}

}  // namespace watchbill::scheduling
