// Starts ready steps, most urgent first, and lets later ones overtake where the reservation allows.
#include <fmt/format.h>

#include <algorithm>

#include "schedule/shortfall.hpp"
#include "schedule/state.hpp"

namespace watchbill {
namespace {

// How many steps that do not fit are looked past. It bounds the cost of one event.
constexpr std::size_t backfill_depth = 100;

}  // namespace

bool Scheduler::State::runs_alone(StepId step) const {
  return policy_.ordering == Policy::Ordering::serial || ask_of(step).request->alone;
}

std::optional<StepId> Scheduler::State::running_alone() const {
  if (running_.steps.size() != 1) return std::nullopt;
  const StepId step = running_.steps.begin()->second.step;
  return runs_alone(step) ? std::optional(step) : std::nullopt;
}

bool Scheduler::State::too_late_for(StepId step) const {
  if (!policy_.deadline) return false;
  const auto& estimate = plan_.step(step).estimate;
  return estimate && now_ + *estimate > *policy_.deadline;
}

void Scheduler::State::admit_ready_steps() {
  passed_over_.clear();
  const Rooms& rooms = books_.ledger.rooms();
  const bool drainable = !running_.leases.empty();
  for (Rank from = 0; passed_over_.size() < backfill_depth && !running_alone();) {
    if (rooms.free_cores() == 0 && !drainable) break;
    // Steps that are too wide matter only if they are the most urgent, or a lease might give way.
    const auto next = backlog_.ready().first(
        from, passed_over_.empty() || drainable ? ReadyQueue::any_width : rooms.most_free_cores());
    if (!next) break;
    const StepId step = *next;
    from = backlog_.rank(step) + 1;
    if (too_late_for(step)) {
      give_up(step, GiveUpStep::Why::out_of_time,
              fmt::format("its estimate is {}, and the job has {} left",
                          format_duration(*plan_.step(step).estimate),
                          format_duration(std::max(0.0, *policy_.deadline - now_))));
      passed_over_.clear();
      from = 0;  // that may have made others ready
    } else if (const auto grant = find_room(step)) {
      start(step, *grant);
    } else {
      passed_over_.push_back(step);
    }
  }
}

std::optional<Grant> Scheduler::State::find_room(StepId step) {
  if (runs_alone(step) && !running_.steps.empty()) return std::nullopt;
  const Rooms& rooms = books_.ledger.rooms();
  Search search{.first = first_choice(step)};
  auto grant = fit(ask_of(step), rooms, search);
  if (!grant || worth_waiting(step, *grant)) return std::nullopt;
  if (passed_over_.empty()) {
    reservation_.reset();
    return grant;
  }
  Reservation& reserved = reservation(passed_over_.front());
  if (!reserved.allows(*grant, expected_end(step, *grant))) {
    search.avoids = [&](NodeId node) { return reserved.holds_room_on(node); };
    grant = fit(ask_of(step), rooms, search);
    if (!grant || worth_waiting(step, *grant) ||
        !reserved.allows(*grant, expected_end(step, *grant)))
      return std::nullopt;
  }
  reserved.admit(*grant, expected_end(step, *grant));
  return grant;
}

// Whether it would end sooner by waiting for its full width. No step expects that before the most
// urgent one starts.
bool Scheduler::State::worth_waiting(StepId step, const Grant& narrow) {
  FullWidth* full = entries_[index(step)].full.get();
  if (full == nullptr || running_.steps.empty()) return false;
  const auto widest = full->ask.fewest_cores();
  if (cores_of(narrow) >= widest) return false;
  const bool urgent = passed_over_.empty();
  if (!std::exchange(full->awaited, true) && urgent) reservation_.reset();
  const Seconds wait = reservation(urgent ? step : passed_over_.front()).start() - now_;
  full->awaited = wait + duration_on(step, widest) < duration_on(step, cores_of(narrow));
  return full->awaited;
}

const Ask& Scheduler::State::wanted_by(StepId step) const {
  const Entry& entry = entries_[index(step)];
  return entry.full && entry.full->awaited ? entry.full->ask : entry.ask;
}

// Spreading gives each step more of a node's bandwidth, but breaks up room that a larger one needs.
Rooms::First Scheduler::State::first_choice(StepId step) const {
  const int own = entries_[index(step)].bulk;
  const int largest = bulks_.rbegin()->first;
  const bool harmless = largest <= own || own + largest <= books_.ledger.rooms().most_free_cores();
  return harmless ? Rooms::First::emptiest : Rooms::First::fullest;
}

// A step with fewer cores than its target is taken to be slower in proportion.
Seconds Scheduler::State::duration_on(StepId step, std::int64_t cores) const {
  const auto target = std::min(ask_of(step).request->target_cores(), cores_);
  return policy_.durations[index(step)].value_or(unknown_time) *
         (static_cast<double>(target) / static_cast<double>(cores));
}

// A lease's size will change, so it is given the benefit of the doubt.
Seconds Scheduler::State::expected_end(StepId step, const Grant& grant) const {
  if (ask_of(step).lease) return now_ + policy_.durations[index(step)].value_or(unknown_time);
  return now_ + duration_on(step, cores_of(grant));
}

// A step that has run twice as long as expected might run for any time at all.
void Scheduler::State::distrust_overruns() {
  auto& steps = running_.steps;
  for (auto next = steps.begin(); next != steps.end() && next->first.time < now_;) {
    const auto late = next++;
    if (now_ - late->first.time <= late->first.time - late->second.start) continue;
    auto entry = steps.extract(late);
    entry.key().time = unknown_time;
    const StepId step = entry.mapped().step;
    entries_[index(step)].holding = steps.insert(std::move(entry)).position;
  }
}

Reservation& Scheduler::State::reservation(StepId step) {
  if (!reservation_ || reservation_->step() != step || reservation_->start() < now_) {
    distrust_overruns();
    auto& since = entries_[index(step)].urgent_since;
    if (!since) since = turn_;
    reservation_.emplace(step, wanted_by(step), *since, running_, books_.ledger.rooms(), now_);
  }
  return *reservation_;
}

void Scheduler::State::start(StepId step, const Grant& grant) {
  const Ask& ask = ask_of(step);
  backlog_.remove(step);
  forget_bulk(step);
  const auto place =
      running_.steps.emplace(ExpectedEnd{expected_end(step, grant), turn_++}, Holding{step, now_})
          .first;
  entries_[index(step)].holding = place;
  Holding& holding = place->second;

  StartStep order{step};
  const std::size_t slots = ask.lease ? ask.lease->slots.minimum : 0;
  for (const Claim& claim : std::span(grant).first(grant.size() - slots)) {
    holding.bookings.push_back(books_.ledger.book(claim, books_.orders));
    order.placement.push_back(holding.bookings.back().share);
  }
  if (ask.lease) order.engine = ask.lease->engine;
  if (ask.lease && ask.has_driver()) new_drivers_.push_back(books_.orders.size());
  books_.orders.emplace_back(std::move(order));
  if (ask.lease) {
    holding.lease = std::make_unique<Lease>(step, ask, grant, books_);
    running_.leases.emplace(backlog_.rank(step), holding.lease.get());
  }
}

// A driver mostly waits, so it gets cores of its own only if workers and steps have left them over.
void Scheduler::State::place_drivers() {
  for (const std::size_t position : std::exchange(new_drivers_, {})) {
    const auto order = [&]() -> StartStep& { return std::get<StartStep>(books_.orders[position]); };
    const Ask& ask = ask_of(order().step);
    Holding& holding = (*entries_[index(order().step)].holding)->second;
    const Claim booked = holding.bookings.front().claim;
    const Room& room = books_.ledger.rooms()[booked.node];
    Claim own{.node = booked.node, .cores = ask.request->cores_per_task.target - booked.cores};
    if (booked.memory) own.memory = 0;

    const bool spare = (passed_over_.empty() || running_alone()) && room.holds(own);
    if (spare) holding.bookings.push_back(books_.ledger.book(own, books_.orders));
    const Booking& more = spare ? holding.bookings.back() : holding.lease->slots().at(0).booking;
    Share& share = order().placement.front();
    share.cores.insert(share.cores.end(), more.share.cores.begin(), more.share.cores.end());
    if (!booked.memory) share.memory += more.share.memory;
  }
}

std::string Scheduler::State::why_waiting(StepId step) const {
  if (stopping_) return "the run is stopping";
  if (const auto other = running_alone()) {
    return fmt::format("'{}' is running alone", plan_.step(*other).path);
  }
  if (runs_alone(step)) {
    return fmt::format("it runs alone, after the {} now running",
                       count_of(std::ssize(running_.steps), "step"));
  }
  const Rooms& rooms = books_.ledger.rooms();
  if (!fit(ask_of(step), rooms)) return find_shortfall(ask_of(step), rooms, Of::free_room).cause;
  if (!fit(wanted_by(step), rooms)) {
    return fmt::format("it will end sooner by waiting for {}",
                       count_of(wanted_by(step).fewest_cores(), "core"));
  }
  return fmt::format("the room is held for '{}', which is more urgent",
                     plan_.step(*backlog_.ready().first()).path);
}

}  // namespace watchbill
