// The part of RunState that follows leases, and who holds which cores and memory.
#include <algorithm>
#include <cstdlib>

#include "record/run_state.hpp"

namespace watchbill {
namespace {

constexpr std::int64_t the_step_itself = -1;

void take_pieces(LeaseRecord& lease, const Json& fields, Spans spans) {
  lease.submitted = field(fields, "submitted", lease.submitted);
  lease.done = field(fields, "done", lease.done);
  lease.failed = field(fields, "failed", lease.failed);
  if (spans == Spans::skip) return;
  for (const auto& [bin, count] : part(fields, "durations").items()) {
    const auto k = std::clamp(std::strtol(bin.c_str(), nullptr, 10), -64L, 64L);
    lease.durations[static_cast<int>(k)] += count.get<std::int64_t>();
  }
  for (const auto& span : part(fields, "spans")) {
    lease.spans.push_back({span.at(0).get<std::int64_t>(), span.at(1).get<Seconds>(),
                           span.at(2).get<Seconds>(), span.at(3).get<std::int64_t>(),
                           span.at(4).is_string() ? span.at(4).get<std::string>() : ""});
  }
}

std::string describe_failed_piece(const Json& fields) {
  const auto& piece = part(fields, "piece");
  auto text = piece.is_string() ? piece.get<std::string>() : json_text(piece);
  if (const auto node = field<std::string>(fields, "node"); !node.empty()) text += " on " + node;
  return text + ": " + field<std::string>(fields, "error");
}

}  // namespace

void RunState::apply_to_lease(std::string_view kind, std::size_t step, const Json& fields) {
  auto& lease = steps[step].lease;
  if (kind == "lease_opened") {
    if (!lease) lease.emplace();
    lease->engine = field<std::string>(fields, "engine");

    lease->target = field<int>(fields, "target");
  } else if (kind == "worker_started") {
    if (!lease) lease.emplace();
    book(step, field<std::int64_t>(fields, "worker"), fields);
  } else if (!lease) {
    return;
  } else if (kind == "worker_returned" || kind == "worker_lost") {
    if (kind == "worker_lost") ++lease->workers_lost;
    if (part(fields, "cause") == "memory") lease->ran_out_of_memory = true;
    const auto found = open_.find({step, field<std::int64_t>(fields, "worker")});
    if (found == open_.end()) return;
    bookings[found->second].loss = field<std::string>(fields, "detail");
    release(found->second);
    open_.erase(found);
  } else if (kind == "pieces") {
    take_pieces(*lease, fields, spans_);
  } else if (kind == "piece_failed") {
    lease->failures.push_back(describe_failed_piece(fields));
  } else if (kind == "lease_closed") {
    release_all(step, true);
    lease->cost = part(fields, "cost");
    lease->worker_peak = field<MiB>(lease->cost, "peak_worker_memory_mib");
    lease->advice = field<std::vector<std::string>>(lease->cost, "advice");
  }
}

void RunState::book(std::size_t step, std::optional<std::int64_t> worker, const Json& share) {
  const auto node = node_by_name_.find(field<std::string>(share, "node"));
  if (node == node_by_name_.end()) return;
  auto& holders = nodes[node->second].holders;
  Booking booking{.step = step,
                  .worker = worker,
                  .node = node->second,
                  .cores = field<std::vector<int>>(share, "cores"),
                  .memory = field<MiB>(share, "memory"),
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
