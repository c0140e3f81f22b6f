// What the dispatcher asks of the run: to kill, replace or take back a worker, or to find more.
#include <algorithm>

#include "pool/dispatcher.hpp"

namespace watchbill::pool {
namespace {

constexpr Seconds wait_before_lowering_demand = 1;

}  // namespace

void Dispatcher::look_after(Worker& worker, Seconds now) {
  const auto kill = [&](const char* cause, std::string detail) {
    orders_.emplace_back(KillWorker{worker.slot.worker, cause, std::move(detail)});
    worker.killed = true;
    workers_.update(worker);
  };
  const bool unloaded = worker.load.pieces() == 0;
  if (now >= worker.kill_at && !worker.connected) {
    kill("node_lost", "lost its connection to the driver");
  } else if (now >= worker.kill_at) {
    kill("timeout", "was killed at the piece's timeout of " + format_duration(worker.timeout));
  } else if (worker.load.has_cancelled() && worker.load.runs_only_cancelled(terms_.threads)) {
    kill("cancelled", "was killed to stop a cancelled piece");
  } else if (worker.tainted && unloaded) {
    kill("unsafe", "was replaced after a piece changed its directory or environment");
  } else if (worker.pieces_left() == 0 && worker.connected && unloaded) {
    retire(worker);
  } else if (worker.draining && worker.standing.idle && !is_needed(worker)) {
    orders_.emplace_back(ReturnWorker{worker.slot.worker});
    workers_.remove(worker);
  } else {
    deadline_ = std::min(deadline_, worker.kill_at);
  }
}

bool Dispatcher::is_needed(const Worker& worker) {
  return std::ranges::any_of(backlog_.ready_lanes(), [&](const Lane* lane) {
    const Needs& needs = lane->front().group().needs;
    return !could_run(needs, &worker) && could_run(needs);
  });
}

void Dispatcher::retire(Worker& worker) {
  orders_.emplace_back(ReturnWorker{.worker = worker.slot.worker, .replace = true});
  workers_.remove(worker);
}

void Dispatcher::report_need(Seconds now) {
  const bool waiting = !backlog_.ready_lanes().empty();
  const int busy = workers_.busy();

  const int need = waiting ? terms_.target : busy;
  int demand = demand_;
  if (need >= demand_) {
    demand = need;
    lower_demand_at_ = never;
  } else if (lower_demand_at_ == never || now >= lower_demand_at_) {
    if (lower_demand_at_ != never) demand = std::max(recent_need_, need);
    lower_demand_at_ = need < demand ? now + wait_before_lowering_demand : never;
    recent_need_ = need;
  } else {
    recent_need_ = std::max(recent_need_, need);
  }
  if (std::exchange(demand_, demand) != demand) orders_.emplace_back(Demand{demand});
  deadline_ = std::min(deadline_, lower_demand_at_);

  // A worker on its way out will be replaced, and the replacement may be what the pieces wait for.
  const bool stuck = waiting && busy == 0 && workers_.absent() == 0;
  if (std::exchange(stuck_, stuck) != stuck) orders_.emplace_back(Stuck{stuck});
}

}  // namespace watchbill::pool
