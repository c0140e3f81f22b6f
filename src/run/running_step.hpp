// One step from its admission until everything that it started is gone.
#pragma once

#include <memory>

#include "run/launches.hpp"
#include "run/lease.hpp"

namespace watchbill {

class RunningStep {
 public:
  // `driver` is the link to a wb.Pool's caller, who stands in for the step's own process.
  RunningStep(RunContext& run, StartStep order, ChannelPtr driver);

  // After the slots that it was admitted with have been granted.
  void begin(const std::string& rerun_reason);

  // Fails it with this error. The cause "interrupted" records it as that instead.
  void cancel(const std::string& cause, const std::string& error);

  // Gives the driver a moment to name the pieces that were lost, and then cancels the step.
  void lose_lease(const std::string& reason);
  void node_lost(NodeId node, const std::string& reason);
  void hear(Json message);

  [[nodiscard]] Lease* lease() const { return lease_.get(); }

 private:
  [[nodiscard]] ProcessRequest process_request();
  // Whether loaders or workers may write to its log before its own process has started.
  [[nodiscard]] bool shares_log() const { return lease_ || !step_.request.shared.empty(); }
  void record_start(const std::string& rerun_reason);
  void tell(const wire::ToProcess& message);
  void wind_up(ProcessEnd ending);
  void finish();
  [[nodiscard]] Verdict verdict() const;

  RunContext& run_;
  StepId id_;
  const Step& step_;
  Placement placement_;
  ChannelPtr driver_;
  std::unique_ptr<Lease> lease_;
  std::unique_ptr<Launches> launches_;
  std::optional<ProcessId> process_;
  Timer timeout_{run_.loop};
  Seconds began_ = monotonic_now();
  std::string cancel_cause_;
  std::string cancel_error_;
  std::optional<ProcessEnd> ending_;
};

}  // namespace watchbill
