#include "pool/activity.hpp"

#include <algorithm>
#include <cmath>

#include "pool/events.hpp"

namespace watchbill::pool {
namespace {

constexpr Seconds between_events = 0.25;
constexpr Seconds longest_merged = 0.02;  // piece, or gap between two
constexpr std::uint64_t large_result = std::uint64_t{4} << 20;

double to_microseconds(Seconds seconds) { return std::round(seconds * 1e6) / 1e6; }

}  // namespace

void Activity::submitted(std::uint64_t pieces) {
  submitted_ += pieces;
  changed_ = true;
}

void Activity::settled(const Settled& settled) {
  (settled.failure ? failed_ : done_) += settled.answers.count;
  changed_ = true;
}

void Activity::ran(WorkerId worker, const Group& group, const Took& took, Seconds now) {
  const double cores = group.needs.alone ? std::max(group.needs.cores, cores_)
                                         : static_cast<double>(cores_) / threads_;
  busy_ += took.seconds * cores;
  const Seconds each = std::max(took.seconds / static_cast<double>(took.pieces), 1e-9);
  durations_[static_cast<int>(std::floor(2 * std::log2(each)))] += took.pieces;
  changed_ = true;

  const bool brief = each < longest_merged;
  const Seconds start = now - took.seconds;
  const auto [latest, first] = latest_.try_emplace(worker);
  if (!first && brief) {
    Stretch& last = stretches_[latest->second];
    if (last.brief && start < last.end + longest_merged) {
      last.end = now;
      last.pieces += took.pieces;
      if (last.name != group.naming.name) last.name = "various";
      return;
    }
  }
  latest->second = stretches_.size();
  stretches_.push_back({worker, start, now, took.pieces, group.naming.name, brief});
}

void Activity::crossed_nodes(const Answers& answers) {
  const std::size_t bytes = answers.block.bytes.size();
  if (bytes >= large_result * answers.count) large_result_bytes_ += bytes;
}

Seconds Activity::due() const { return changed_ ? reported_ + between_events : never; }

Json Activity::take_event(Seconds now) {
  events::Pieces event{.submitted = submitted_, .done = done_, .failed = failed_};
  for (const Stretch& one : std::exchange(stretches_, {})) {
    event.spans.push_back({static_cast<std::int64_t>(one.worker), to_microseconds(one.start),
                           to_microseconds(one.end), static_cast<std::int64_t>(one.pieces),
                           one.name});
  }
  for (const auto& [bin, count] : std::exchange(durations_, {})) {
    event.durations[std::to_string(bin)] = static_cast<std::int64_t>(count);
  }
  latest_.clear();
  changed_ = false;
  reported_ = now;
  Json message = event;
  message.update({{"type", "event"}, {"event", events::Pieces::kind}});
  return message;
}

wire::LeaseCost Activity::cost() const {
  wire::LeaseCost cost{
      .busy_seconds = busy_, .bytes_moved = bytes_moved_, .pieces = done_ + failed_};
  if (large_result_bytes_ > 0) {
    cost.advice.push_back("pieces returned " +
                          format_size(static_cast<MiB>(large_result_bytes_) / bytes_per_mib) +
                          " in large results across nodes; write them to files and return paths");
  }
  return cost;
}

}  // namespace watchbill::pool
