// What the dispatcher asks of the run: to kill a worker, to take one back, or to find more.
#include <algorithm>

#include "pool/dispatcher.hpp"

namespace watchbill::pool {
namespace {

constexpr Seconds wait_before_lowering_demand = 1;

}  // namespace

void Dispatcher::kill_where_due(Seconds now) {
  for (Worker& worker : workers_) {
    if (worker.killed) continue;
    const auto kill = [&](const char* cause, std::string detail) {
      worker.killed = true;
      orders_.emplace_back(KillWorker{worker.slot.worker, cause, std::move(detail)});
    };
    if (now >= worker.kill_at && !worker.connected) {
      kill("node_lost", "lost its connection to the driver");
    } else if (now >= worker.kill_at) {
      kill("timeout", "was killed at the piece's timeout of " + format_duration(worker.timeout));
    } else if (worker.load.has_cancelled() && worker.load.runs_only_cancelled(terms_.threads)) {
      kill("cancelled", "was killed to stop a cancelled piece");
    } else if (worker.tainted && worker.load.pieces() == 0) {
      kill("unsafe", "was replaced after a piece changed its directory or environment");
    } else {
      deadline_ = std::min(deadline_, worker.kill_at);
    }
  }
}

void Dispatcher::return_drained() {
  for (auto worker = workers_.begin(); worker != workers_.end();) {
    const auto depends_on_it = [&](const Lane* lane) {
      const Needs& needs = lane->front().group().needs;
      return crew_for(needs, &*worker).empty() && !crew_for(needs).empty();
    };
    if (worker->draining && worker->open() && worker->load.pieces() == 0 &&
        std::ranges::none_of(backlog_.ready_lanes(), depends_on_it)) {
      orders_.emplace_back(ReturnWorker{worker->slot.worker});
      worker = workers_.erase(worker);
    } else {
      ++worker;
    }
  }
}

void Dispatcher::report_need(Seconds now) {
  const bool waiting = !backlog_.ready_lanes().empty();
  const auto busy = static_cast<int>(std::ranges::count_if(
      workers_, [](const Worker& worker) { return worker.lent || worker.load.pieces() > 0; }));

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
  const bool stuck = waiting && busy == 0 && std::ranges::all_of(workers_, &Worker::present);
  if (std::exchange(stuck_, stuck) != stuck) orders_.emplace_back(Stuck{stuck});
}

}  // namespace watchbill::pool
