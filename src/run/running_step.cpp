#include "run/running_step.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/lenient.hpp"

namespace watchbill {
namespace {

struct Totals {
  int tasks = 0;
  int cores = 0;
  int gpus = 0;
  MiB memory = 0;
  std::vector<std::string> nodes;
};

Totals totals_of(const Placement& placement, const Residents& residents) {
  Totals totals;
  for (const Share& share : placement) {
    totals.tasks += share.tasks;
    totals.cores += static_cast<int>(share.cores.size());
    totals.gpus += static_cast<int>(share.gpus.size());
    totals.memory += share.memory;
    totals.nodes.push_back(residents.node(share.node).name);
  }
  return totals;
}

}  // namespace

RunningStep::RunningStep(RunContext& run, StartStep order, ChannelPtr driver)
    : run_(run),
      id_(order.step),
      step_(run.plan.step(id_)),
      placement_(std::move(order.placement)),
      driver_(std::move(driver)) {
  if (!order.engine) return;
  const auto node = driver_ ? std::nullopt : std::optional(placement_[0].node);
  lease_ = std::make_unique<Lease>(run, id_, *order.engine, node,
                                   std::bind_front(&RunningStep::tell, this));
}

void RunningStep::begin(const std::string& rerun_reason) {
  if (driver_) {
    tell(lease_->terms());
  } else {
    record_start(rerun_reason);
    if (!run_.serial && shares_log()) std::ignore = truncate(step_.log.c_str(), 0);
    process_ = run_.processes.start(
        process_request(), [this](Json message) { hear(std::move(message)); },
        [this](const ProcessEnd& ending) { wind_up(ending); });
  }
  if (lease_) lease_->open(process_.value_or(ProcessId{}));
  if (step_.timeout) {
    timeout_.after(*step_.timeout, [this] {
      cancel("timeout", "it ran past its timeout of " + format_duration(*step_.timeout));
    });
  }
}

void RunningStep::record_start(const std::string& rerun_reason) {
  const Totals totals = totals_of(placement_, run_.residents);
  events::StepStarted started{.step = step_.path,
                              .nodes = totals.nodes,
                              .cores = totals.cores,
                              .gpus = totals.gpus,
                              .memory = totals.memory};
  for (const Share& share : placement_) {
    started.shares.push_back(
        {run_.residents.node(share.node).name, share.cores, share.gpus, share.memory, share.tasks});
  }
  if (step_.request.memory) started.memory_declared = step_.request.memory->target;
  if (!step_.log.empty()) started.log = step_.log.string();
  if (!rerun_reason.empty()) started.rerun_reason = rerun_reason;
  run_.record(std::move(started));
}

ProcessRequest RunningStep::process_request() {
  const Totals totals = totals_of(placement_, run_.residents);
  wire::StepSpec spec{.path = step_.path,
                      .payload = step_.payload,
                      .serial = run_.serial,
                      .available = run_.available,
                      .granted = {.ntasks = totals.tasks,
                                  .cpus_per_task = totals.cores / totals.tasks,
                                  .cores = totals.cores,
                                  .gpus = totals.gpus,
                                  .memory_mib = totals.memory,
                                  .nodes = totals.nodes}};
  if (!step_.log.empty()) spec.log = step_.log;
  std::vector<std::string> imports;
  if (lease_) {
    spec.lease = lease_->terms();
    imports = {"watchbill.pool", "watchbill.observing.pieces"};
  }
  return {.entry = run_.plan.python.at("runner"),
          .spec = std::move(spec),
          .share = placement_.front(),
          .declared = step_.request.memory.has_value(),
          .threads = step_.request.threads,
          .log = step_.log,
          .fresh_log = !run_.serial && !shares_log(),
          .shared = step_.request.shared,
          .imports = std::move(imports),
          .total = lease_ ? lease_->total_memory() : 0};
}

void RunningStep::tell(const wire::ToProcess& message) {
  if (driver_) return driver_->send(message);
  if (process_) run_.processes.send(*process_, message);
}

void RunningStep::hear(Json message) {
  if (message["type"] == "event") {
    record_from_process(run_, step_, std::move(message));
  } else if (message["type"] == PieceFailure::type) {
    run_.record(message.get<PieceFailure>().event);
  } else if (lease_) {
    lease_->hear_driver(message);
  } else if (message["type"] == MpiRequest::type && cancel_cause_.empty()) {
    if (!launches_) {
      launches_ = std::make_unique<Launches>(run_, step_, placement_, *process_,
                                             std::bind_front(&RunningStep::tell, this),
                                             std::bind_front(&RunningStep::cancel, this));
    }
    launches_->start(message);
  }
}

void RunningStep::cancel(const std::string& cause, const std::string& error) {
  if (ending_ || !cancel_cause_.empty()) return;
  cancel_cause_ = cause;
  cancel_error_ = error;
  if (process_) return run_.processes.kill(*process_, cause, error);
  tell(wire::LeaseFailed{error});
  wind_up({});
}

void RunningStep::lose_lease(const std::string& reason) {
  constexpr Seconds patience = 2;
  if (!process_) return cancel("node_lost", reason);
  tell(wire::LeaseFailed{reason});
  timeout_.after(patience, [this, reason] { cancel("node_lost", reason); });
}

void RunningStep::node_lost(NodeId node, const std::string& reason) {
  if (std::ranges::count(placement_, node, &Share::node) == 0) return;
  cancel("node_lost",
         fmt::format("its node {} was lost: {}", run_.residents.node(node).name, reason));
}

void RunningStep::wind_up(ProcessEnd ending) {
  ending_ = std::move(ending);
  timeout_.cancel();
  if (launches_) return launches_->close([this] { finish(); });
  if (!lease_) return finish();
  lease_->close([this] { finish(); });
}

// A verdict that the step gave stands, even if it was killed afterwards: it has been stored.
Verdict RunningStep::verdict() const {
  if (ending_->value.is_object()) return read_leniently<Verdict>(ending_->value);
  Verdict verdict{.execution = "fail", .error = cancel_error_};
  if (!cancel_error_.empty()) return verdict;
  const std::string& refusal = ending_->refusal;
  if (refusal.empty()) {
    verdict.error = fmt::format("it {} on {}{}", ending_->detail,
                                run_.residents.node(placement_.front().node).name,
                                ending_->status == 0 ? " before it had finished" : "");
    if (ending_->cause == "memory") verdict.error = "it " + ending_->detail;
    return verdict;
  }
  verdict.error = refusal.substr(0, refusal.find('\n'));
  if (verdict.error != refusal) verdict.traceback = refusal.substr(refusal.find('\n') + 1);
  return verdict;
}

void RunningStep::finish() {
  if (driver_) return run_.tell_scheduler(StepEnded{id_});
  const Verdict verdict = this->verdict();
  const bool executed = verdict.execution == "pass";
  const bool passed = executed && verdict.baseline != "fail" && verdict.properties != "fail" &&
                      verdict.cf != "fail";
  const bool interrupted = !executed && cancel_cause_ == "interrupted";
  const Seconds duration = monotonic_now() - began_;
  events::StepFinished finished{
      .step = step_.path,
      .status = passed        ? "succeeded"
                : interrupted ? "terminated"
                              : "failed",
      .duration = duration,
      .core_seconds =
          lease_ ? lease_->core_seconds() : duration * totals_of(placement_, run_.residents).cores,
      .node = run_.residents.node(placement_.front().node).name,
      .pid = ending_->pid,
      .own_peak_memory_mib = ending_->peak,
      .peak_memory_mib = ending_->peak + (lease_ ? lease_->peak_memory() : 0) +
                         (launches_ ? launches_->peak_memory() : 0),
      .verdict = verdict};
  if (!ending_->returned) {
    finished.cause = cancel_cause_.empty() ? ending_->cause : cancel_cause_;
    if (const auto status = ending_->status) {
      finished.returncode = return_code(*status);
      if (WIFSIGNALED(*status)) finished.signal = signal_name(WTERMSIG(*status));
    }
  }
  run_.record(std::move(finished));
  run_.tell_scheduler(StepEnded{id_, executed});
}

}  // namespace watchbill
