#include "schedule/scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/refusal.hpp"
#include "schedule/shortfall.hpp"
#include "schedule/state.hpp"

namespace watchbill {
namespace {

Policy with_durations_on(std::int64_t cores, Policy policy, const Plan& plan) {
  policy.durations.resize(plan.steps.size());
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    auto& duration = policy.durations[i];
    if (!duration) duration = plan.steps[i].estimate;
    const auto target = plan.steps[i].request.target_cores();
    if (duration && target > cores && cores > 0) {
      *duration *= static_cast<double>(target) / static_cast<double>(cores);
    }
  }
  return policy;
}

std::string name_with_purpose(const Plan& plan, const Graph& graph, StepId step) {
  const auto& pool = plan.step(step).request.pool;
  if (pool && pool->outside_driver) return "the pool";
  auto name = fmt::format("step '{}'", plan.step(step).path);
  const auto& later = graph.after[index(step)];
  if (!later.empty()) name += fmt::format(" (needed by '{}')", plan.step(later.front().step).path);
  return name;
}

}  // namespace

Scheduler::State::State(const Plan& plan, const Graph& graph, std::vector<Capacity> nodes,
                        Policy policy)
    : plan_(plan),
      graph_(graph),
      nodes_(std::move(nodes)),
      empty_(nodes_),
      cores_(empty_.free_cores()),
      policy_(with_durations_on(cores_, std::move(policy), plan)),
      books_{Ledger(nodes_)},
      backlog_(plan, graph, policy_),
      entries_(plan.steps.size()),
      steps_naming_(plan.shared.size()) {
  memory_per_core_ =
      std::max<MiB>(1, empty_.memory_ceiling() / std::max(1, empty_.most_free_cores()));
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (graph.finished[i]) continue;
    const auto step = static_cast<StepId>(i);
    for (const SharedId input : plan.steps[i].request.shared) ++steps_naming_[index(input)];
    if (make_entry(step)) continue;
    const auto shortfall = find_shortfall(ask_of(step), empty_, Of::allocation);
    throw Refusal(fmt::format("{} can never start: {}", name_with_purpose(plan, graph, step),
                              shortfall.cause),
                  shortfall.hint);
  }
}

// Says whether the step fits the allocation.
bool Scheduler::State::make_entry(StepId step) {
  Entry& entry = entries_[index(step)];
  const Request& request = plan_.step(step).request;
  entry.ask = make_ask(plan_, request, empty_);
  const std::int64_t parts = request.pool ? request.pool->workers.target : request.tasks.target;
  const int cores = request.pool ? request.pool->cores_per_worker : request.cores_per_task.target;
  const MiB memory = request.memory ? request.memory->minimum : 0;
  const auto bulk = std::max(parts * cores, memory / memory_per_core_);
  entry.bulk = static_cast<int>(std::min<std::int64_t>(
      entry.ask.spans_nodes() ? bulk / parts : bulk, empty_.most_free_cores()));
  ++bulks_[entry.bulk];

  entry.full.reset();
  const auto widest = fit(entry.ask, empty_);
  if (!widest || request.pool) return widest.has_value();
  if (request.full_width ||
      (policy_.durations[index(step)] && cores_of(*widest) > entry.ask.fewest_cores())) {
    entry.full = std::make_unique<FullWidth>(FullWidth{request, entry.ask});
    Request& full = entry.full->request;
    entry.full->ask.request = &full;
    full.cores_per_task.minimum = widest->front().cores / widest->front().tasks;
    full.tasks.minimum = static_cast<int>(cores_of(*widest) / full.cores_per_task.minimum);
    if (request.full_width) {
      full.gpus.minimum = 0;
      for (const Claim& claim : *widest) full.gpus.minimum += claim.gpus;
      for (auto* range : {&full.tasks, &full.cores_per_task, &full.gpus})
        range->target = range->minimum;
      entry.ask = entry.full->ask;
    }
  }
  return true;
}

void Scheduler::State::forget_bulk(StepId step) {
  const auto count = bulks_.find(entries_[index(step)].bulk);
  if (--count->second == 0) bulks_.erase(count);
}

std::vector<Order> Scheduler::State::react(const Event& event, Seconds now) {
  now_ = now;
  if (!std::exchange(opened_, true)) backlog_.open(now);
  if (wake_at_ <= now || std::holds_alternative<TimePassed>(event)) wake_at_.reset();
  std::visit([this](const auto& happened) { apply(happened); }, event);
  if (!stopping_) {
    restore_minimums();
    admit_ready_steps();
    balance_leases();
    place_drivers();
  }
  return std::exchange(books_.orders, {});
}

void Scheduler::State::apply(const StepEnded& event) {
  const auto place = std::exchange(entries_[index(event.step)].holding, std::nullopt).value();
  const Holding& holding = place->second;
  for (const Booking& booking : holding.bookings) books_.ledger.release(booking);
  if (holding.lease) {
    holding.lease->release_if([](const Slot&) { return true; });
    running_.leases.erase(backlog_.rank(event.step));
  }
  // A firm one stands: made afresh each time, it could wander from node to node and never be met.
  if (reservation_ && !reservation_->firm()) reservation_.reset();
  running_.steps.erase(place);
  settle(event.step, event.passed, "failed");
}

void Scheduler::State::apply(const WorkerReturned& event) {
  if (Lease* lease = lease_of(event.step)) {
    lease->release_if([&](const Slot& slot) { return slot.id == event.slot; });
  }
}

void Scheduler::State::apply(const DemandChanged& event) {
  if (Lease* lease = lease_of(event.step)) lease->set_demand(event.workers);
}

void Scheduler::State::apply(const LeaseFrozen& event) {
  if (Lease* lease = lease_of(event.step)) lease->set_frozen(event.frozen);
  reservation_.reset();
}

void Scheduler::State::apply(const NodeLost& event) {
  if (empty_.lost(event.node)) return;
  empty_.lose(event.node);
  books_.ledger.rooms().lose(event.node);
  reservation_.reset();
  const auto loss = fmt::format("node {} was lost", nodes_[index(event.node)].name);

  for (const auto& entry : running_.steps) {
    const Holding& holding = entry.second;
    if (!holding.lease) continue;
    Lease& lease = *holding.lease;
    lease.release_if([&](const Slot& slot) { return slot.booking.claim.node == event.node; });
    if (!holding.bookings.empty() && holding.bookings[0].claim.node == event.node) lease.doom();
    if (lease.doomed() || lease.could_reach(lease.minimum(), empty_)) continue;
    lease.doom();
    books_.orders.emplace_back(
        CancelStep{holding.step, fmt::format("{}, and the rest cannot hold its minimum of {}", loss,
                                             count_of(lease.minimum(), "worker"))});
  }
  for (const StepId step : graph_.order) {
    if (stopping_ || !backlog_.pending(step) || graph_.finished[index(step)]) continue;
    forget_bulk(step);
    if (make_entry(step)) continue;
    give_up(
        step, GiveUpStep::Why::no_longer_fits,
        fmt::format("{}: {}", loss, find_shortfall(ask_of(step), empty_, Of::allocation).cause));
  }
}

void Scheduler::State::give_up(StepId step, GiveUpStep::Why why, std::string reason) {
  backlog_.remove(step);
  forget_bulk(step);
  books_.orders.emplace_back(GiveUpStep{step, why, std::move(reason)});
  settle(step, false,
         why == GiveUpStep::Why::out_of_time ? "had no time left to run" : "no longer fits");
}

void Scheduler::State::settle(StepId step, bool passed, const char* fate) {
  stop_naming_inputs(step);
  if (stopping_) return;  // what an interrupted step holds up is pending, not blocked
  for (const StepId blocked : backlog_.settle(step, passed, now_)) {
    forget_bulk(blocked);
    books_.orders.emplace_back(
        GiveUpStep{blocked, GiveUpStep::Why::blocked,
                   fmt::format("it depends on '{}', which {}", plan_.step(step).path, fate)});
    stop_naming_inputs(blocked);
  }
}

void Scheduler::State::stop_naming_inputs(StepId step) {
  for (const Input& input : ask_of(step).shared) {
    if (--steps_naming_[index(input.id)] == 0)
      books_.ledger.drop_everywhere(input.id, books_.orders);
  }
}

Lease* Scheduler::State::lease_of(StepId step) const {
  const auto& holding = entries_[index(step)].holding;
  return holding ? (*holding)->second.lease.get() : nullptr;
}

bool Scheduler::State::done() const {
  if (!running_.steps.empty()) return false;
  return stopping_ || bulks_.empty();
}

bool Scheduler::State::may_grow(StepId step) const {
  const Lease* lease = lease_of(step);
  if (lease == nullptr || lease->doomed() || stopping_) return false;
  return lease->could_reach(static_cast<int>(lease->slots().size()) + 1, empty_);
}

Scheduler::Scheduler(const Plan& plan, const Graph& graph, std::vector<Capacity> nodes,
                     Policy policy)
    : state_(std::make_unique<State>(plan, graph, std::move(nodes), std::move(policy))) {}

Scheduler::~Scheduler() = default;

std::vector<Order> Scheduler::react(const Event& event, Seconds now) {
  return state_->react(event, now);
}

bool Scheduler::done() const { return state_->done(); }

bool Scheduler::may_grow(StepId step) const { return state_->may_grow(step); }

std::vector<std::pair<StepId, std::string>> Scheduler::waiting(std::size_t limit) const {
  std::vector<std::pair<StepId, std::string>> reasons;
  const Backlog& backlog = state_->backlog();
  for (auto step = backlog.ready().first(); step && reasons.size() < limit;
       step = backlog.ready().first(backlog.rank(*step) + 1)) {
    reasons.emplace_back(*step, state_->why_waiting(*step));
  }
  return reasons;
}

}  // namespace watchbill
