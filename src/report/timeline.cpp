#include "report/timeline.hpp"

#include <algorithm>

namespace watchbill {
namespace {

// Joins neighbours for as long as together they last no longer than the grain.
void coarsen(std::vector<Span>& spans, Seconds grain) {
  std::vector<Span> joined;
  for (auto& span : spans) {
    if (joined.empty() || span.end - joined.back().start > grain) {
      joined.push_back(std::move(span));
      continue;
    }
    joined.back().end = std::max(joined.back().end, span.end);
    joined.back().count += span.count;
    if (joined.back().name != span.name) joined.back().name.clear();
  }
  spans = std::move(joined);
}

}  // namespace

std::vector<std::vector<Span>> spans_by_booking(const RunState& run, std::size_t most) {
  std::map<std::pair<std::size_t, std::int64_t>, std::size_t> booking_of;
  for (std::size_t position = 0; position < run.bookings.size(); ++position) {
    const auto& booking = run.bookings[position];
    if (booking.worker) booking_of[{booking.step, *booking.worker}] = position;
  }
  std::vector<std::vector<Span>> spans(run.bookings.size());
  std::size_t count = 0;
  for (std::size_t step = 0; step < run.steps.size(); ++step) {
    if (!run.steps[step].lease) continue;
    for (const auto& span : run.steps[step].lease->spans) {
      const auto found = booking_of.find({step, span.worker});
      if (found == booking_of.end()) continue;
      spans[found->second].push_back(span);
      ++count;
    }
  }
  for (auto& list : spans) std::ranges::stable_sort(list, {}, &Span::start);
  for (Seconds grain = run.now / 1e6; count > most && grain > 0 && grain < 2 * run.now;
       grain *= 2) {
    count = 0;
    for (auto& list : spans) {
      coarsen(list, grain);
      count += list.size();
    }
  }
  return spans;
}

std::vector<Usage> thinned_usage(const RunState& run, std::size_t most) {
  if (run.usage.size() <= most) return run.usage;
  const Seconds slice = 2 * run.now / static_cast<double>(most);
  std::vector<Usage> thinned{run.usage.front()};
  for (std::size_t next = 1; next < run.usage.size(); ++next) {
    const auto& entry = run.usage[next];
    auto& kept = thinned.back();
    // An entry that lasts is kept as it is, so that a peak is never drawn across a long lull.
    const bool lasts = next + 1 == run.usage.size() || run.usage[next + 1].at - entry.at >= slice;
    if (lasts || entry.at - kept.at >= slice) {
      thinned.push_back(entry);
    } else {
      kept = {kept.at, std::max(kept.cores, entry.cores), std::max(kept.booked, entry.booked),
              std::max(kept.used, entry.used)};
    }
  }
  return thinned;
}

}  // namespace watchbill
