// What the dispatcher is told, and how pieces come to be settled.
#include "pool/dispatcher.hpp"

#include <algorithm>

namespace watchbill::pool {
namespace {

constexpr std::uint64_t most_unread_bytes = std::uint64_t{256} << 20;
constexpr Seconds grace_before_cancelling = 0.1;
// Whoever cancels one piece is likely to cancel the next, and must not find it just sent.
constexpr Seconds hold_after_cancelling = 0.01;
// A worker that hangs up is usually dying, and its resident will say why.
constexpr Seconds grace_after_hanging_up = 3;

}  // namespace

void Dispatcher::submit(Span span) {
  if (abandoned_) return fail(std::move(span), {.cause = "broken", .detail = *abandoned_});
  span.batch->turn = turns_++;
  backlog_.add(std::move(span));
}

Cancelling Dispatcher::cancel(PieceId piece, Seconds now) {
  if (backlog_.remove(piece)) return Cancelling::done;
  for (auto& [id, worker] : workers_.all()) {
    Sent* const sent = worker.load.find(piece);
    if (sent == nullptr) continue;
    held_until_ = now + hold_after_cancelling;
    if (now < sent->at + grace_before_cancelling) return Cancelling::ask_again;
    worker.load.cancel(*sent);
    workers_.update(worker);
    return Cancelling::done;
  }
  return Cancelling::too_late;
}

void Dispatcher::withdraw(Group& map) {
  map.withdrawn = true;
  backlog_.withdraw(map);
}

std::vector<Span> Dispatcher::withdraw_queued() { return backlog_.take_all(); }

void Dispatcher::abandon(const std::string& why) {
  if (abandoned_) return;
  for (auto& [id, worker] : workers_.all()) requeue(worker.load.take_after(0));
  workers_ = Workers(terms_);
  abandoned_ = why;
  for (Span& span : backlog_.take_all()) submit(std::move(span));
}

void Dispatcher::answered(WorkerId id, Answers answers) {
  Worker* const worker = workers_.find(id);
  if (worker == nullptr) return;
  const PieceId end = answers.first + answers.count;
  if (answers.form == Answers::Form::raised) {
    retry_or_fail(worker->load.take(answers.first, end),
                  {.node = worker->slot.node, .cause = "raised"}, std::move(answers.block));
  } else {
    // However large the results, enough may be made to keep every worker busy.
    const std::uint64_t lead = std::max<std::uint64_t>(
        2 * terms_.target * terms_.threads,
        most_unread_bytes / (answers.block.bytes.size() / answers.count + 1));
    for (PieceId next = answers.first; next < end;) {
      const Span span = worker->load.take(next, end).span;
      span.group().lead = lead;
      next = span.end();
    }
    settled_.push_back({std::move(answers)});
  }
  worker->stalled = false;
  unloaded(*worker);
}

// Quick to believe that pieces are long, which costs little, and slower to believe they are short.
void Dispatcher::measured(Group& group, const Took& took) {
  const auto pieces = static_cast<double>(took.pieces);
  const Seconds each = took.seconds / pieces;
  group.pace = std::max(each, (group.pace.value_or(each) + took.seconds) / (pieces + 1));
}

void Dispatcher::handed_back(WorkerId id, std::uint64_t begun, bool tainted) {
  Worker* const worker = workers_.find(id);
  if (worker == nullptr) return;
  requeue(worker->load.take_after(begun));
  worker->stalled = worker->dropping = true;
  worker->tainted |= tainted;
  unloaded(*worker);
}

void Dispatcher::disconnected(WorkerId id, Seconds now) {
  Worker* const worker = workers_.find(id);
  if (worker == nullptr) return;
  worker->connected = false;
  worker->kill_at = std::min(worker->kill_at, now + grace_after_hanging_up);
  workers_.update(*worker);
}

void Dispatcher::join(Slot slot) {
  if (!abandoned_) workers_.add(std::move(slot));
  if (renewing_ > 0) --renewing_;
}

void Dispatcher::drain(WorkerId id) {
  Worker* const worker = workers_.find(id);
  if (worker == nullptr) return;
  worker->draining = true;
  workers_.update(*worker);
}

bool Dispatcher::lose(WorkerId id, const Loss& loss) {
  Worker* const worker = workers_.find(id);
  if (worker == nullptr) return false;
  Failure failure{.node = worker->slot.node, .cause = loss.cause, .detail = loss.detail};
  if (loss.begun) requeue_after_loss(worker->load.take_after(*loss.begun), loss, failure);
  const bool unnoticed = worker->load.pieces() == 0 && !worker->killed;

  std::string culprit;
  for (const PieceId piece : loss.running) {
    if (worker->load.find(piece) == nullptr) continue;
    Sent sent = worker->load.take(piece, piece + 1);
    culprit += (culprit.empty() ? "" : ", ") + sent.span.group().naming.label(piece);
    failure.running = true;
    retry_or_fail(std::move(sent), failure);
  }
  failure.running = false;
  failure.culprit = culprit;
  for (Sent& sent : worker->load.take_after(0)) retry_or_fail(std::move(sent), failure);

  unloaded(*worker);
  workers_.remove(*worker);
  return unnoticed;
}

void Dispatcher::no_more_workers() {
  if (!stuck_) return;
  renewing_ = 0;
  for (Lane* lane : backlog_.ready_lanes()) {
    if (could_run(lane->front().group().needs)) continue;
    while (lane->pieces() > 0) fail(lane->take(lane->pieces()), {.cause = "unfit"});
  }
  stuck_ = false;
  orders_.emplace_back(Stuck{false});
}

std::vector<Order> Dispatcher::decide(Seconds now) {
  deadline_ = never;
  if (abandoned_) return {};
  for (auto next = workers_.watched().begin(); next != workers_.watched().end();) {
    look_after(*(next++)->second, now);  // which may take it off the list
  }
  if (now < held_until_) {
    deadline_ = std::min(deadline_, held_until_);
  } else {
    place(now);
    report_need(now);
  }
  return std::exchange(orders_, {});
}

bool Dispatcher::is_sent(PieceId piece) {
  return std::ranges::any_of(workers_.all(),
                             [&](auto& entry) { return entry.second.load.find(piece); });
}

// To be called whenever pieces have left a worker.
void Dispatcher::unloaded(Worker& worker) {
  if (worker.load.pieces() == 0) {
    worker.alone = worker.stalled = false;
    worker.timeout = never;
    if (worker.connected) worker.kill_at = never;
    for (const WorkerId id : std::exchange(worker.lenders, {})) {
      Worker* const lender = workers_.find(id);
      if (lender == nullptr) continue;
      lender->lent = false;
      workers_.update(*lender);
    }
  }
  workers_.update(worker);
}

void Dispatcher::requeue(std::vector<Sent> unbegun) {
  for (Sent& sent : unbegun) {
    if (!sent.cancelled) backlog_.add(std::move(sent.span));
  }
}

// Arguments too large for a worker kill it before their piece begins, and would kill every other.
void Dispatcher::requeue_after_loss(std::vector<Sent> unbegun, const Loss& loss, Failure failure) {
  const bool own_doing = loss.cause == "memory" || loss.cause == "exit";
  if (own_doing && loss.running.empty() && !unbegun.empty() && ++unbegun.back().span.bounces > 1) {
    failure.running = true;
    failure.detail += " while receiving the piece";
    retry_or_fail(std::move(unbegun.back()), std::move(failure));
    unbegun.pop_back();
  }
  requeue(std::move(unbegun));
}

void Dispatcher::fail(Span span, Failure failure, Block exception) {
  failure.group = span.batch->group;
  settled_.push_back({{span.first, span.count, Answers::Form::raised, std::move(exception)},
                      std::make_shared<Failure>(std::move(failure))});
}

void Dispatcher::retry_or_fail(Sent sent, Failure failure, Block exception) {
  if (sent.cancelled) return;
  if (sent.span.failures++ < sent.span.group().retries) return backlog_.add(std::move(sent.span));
  fail(std::move(sent.span), std::move(failure), std::move(exception));
}

}  // namespace watchbill::pool
