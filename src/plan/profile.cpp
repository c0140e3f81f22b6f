#include "plan/profile.hpp"

#include <algorithm>
#include <limits>

namespace watchbill {
namespace {

std::vector<StepId> follow_longest(const Graph& graph, const std::vector<Seconds>& lengths) {
  std::vector<StepId> path;
  if (graph.order.empty()) return path;
  const auto length = [&](StepId step) { return lengths[index(step)]; };
  for (StepId at = std::ranges::max(graph.order, {}, length);;) {
    if (!graph.finished[index(at)]) path.push_back(at);
    const auto& later = graph.after[index(at)];
    if (later.empty()) return path;
    at = std::ranges::max(later, {}, [&](Edge edge) { return length(edge.step); }).step;
  }
}

// Up to `count` evenly spaced values of the sorted whole, starting with the least.
std::vector<Seconds> quantiles(std::vector<Seconds> values, std::size_t count) {
  std::ranges::sort(values);
  std::vector<Seconds> marks;
  const std::size_t stride = (values.size() + count - 1) / count;
  for (std::size_t i = 0; i < values.size(); i += stride) marks.push_back(values[i]);
  return marks;
}

}  // namespace

Profile::Profile(const Plan& plan, const Graph& graph, const std::vector<Seconds>& durations) {
  const auto lengths = path_lengths(graph, durations);
  critical_path = follow_longest(graph, lengths);

  std::vector<Seconds> ends(plan.steps.size());
  std::vector<std::pair<Seconds, std::int64_t>> changes;  // in cores
  std::vector<Stretch> each;
  for (const StepId step : graph.order) {
    const std::size_t i = index(step);
    Seconds start = 0;
    for (const Edge edge : graph.before[i]) start = std::max(start, ends[index(edge.step)]);
    ends[i] = start + (graph.finished[i] ? 0 : durations[i]);
    critical_seconds = std::max(critical_seconds, ends[i]);
    if (graph.finished[i]) continue;
    const std::int64_t cores = plan.steps[i].request.target_cores();
    each.push_back({start, lengths[i] - durations[i], durations[i] * static_cast<double>(cores)});
    ++steps;
    serial += durations[i];
    work += each.back().work;
    changes.emplace_back(start, cores);
    changes.emplace_back(ends[i], -cores);
  }

  std::ranges::sort(changes);
  std::int64_t running = 0;
  double cores = 0;  // the widest steps allowed would overflow an integer
  for (const auto& change : changes) {
    running += change.second > 0 ? 1 : -1;
    cores += static_cast<double>(change.second);
    peak_steps = std::max(peak_steps, running);
    peak_cores = std::max(peak_cores, static_cast<std::int64_t>(std::min(cores, 1e18)));
  }
  find_stretches(each);
}

// Sorts steps into a grid by lead and trail, then sums each cell with all that have more of both.
void Profile::find_stretches(const std::vector<Stretch>& each) {
  constexpr std::size_t marks = 256;
  constexpr Seconds none = std::numeric_limits<Seconds>::infinity();
  const auto marks_of = [&](Seconds Stretch::* side) {
    std::vector<Seconds> values;
    values.reserve(each.size());
    for (const Stretch& step : each) values.push_back(step.*side);
    return quantiles(std::move(values), marks);
  };
  const auto leads = marks_of(&Stretch::lead);
  const auto trails = marks_of(&Stretch::trail);
  const auto merge = [](Stretch& into, const Stretch& more) {
    into = {std::min(into.lead, more.lead), std::min(into.trail, more.trail),
            into.work + more.work};
  };
  const std::size_t columns = trails.size();
  stretches_.assign(leads.size() * columns, {none, none, 0});
  for (const Stretch& step : each) {
    const auto row = std::ranges::upper_bound(leads, step.lead) - leads.begin() - 1;
    const auto column = std::ranges::upper_bound(trails, step.trail) - trails.begin() - 1;
    merge(stretches_[row * columns + column], step);
  }
  for (std::size_t cell = stretches_.size(); cell-- > 0;) {
    if (cell % columns > 0) merge(stretches_[cell - 1], stretches_[cell]);
  }
  for (std::size_t cell = stretches_.size(); cell-- > columns;) {
    merge(stretches_[cell - columns], stretches_[cell]);
  }
  std::erase_if(stretches_, [](const Stretch& stretch) { return stretch.work == 0; });
}

Seconds Profile::floor(std::int64_t cores) const {
  Seconds least = critical_seconds;
  for (const Stretch& stretch : stretches_) {
    least =
        std::max(least, stretch.lead + stretch.work / static_cast<double>(cores) + stretch.trail);
  }
  return least;
}

}  // namespace watchbill
