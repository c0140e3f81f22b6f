// A step's MPI launches, one at a time. The launcher is our own child; the ranks are found by their
// nodes' residents. A launch is over only when both are gone.
#pragma once

#include <map>

#include "cluster/mpi_launch.hpp"
#include "run/context.hpp"

namespace watchbill {

// From a waitpid status, as Python's subprocess gives it.
int return_code(int status);

class Launches {
 public:
  using CancelStep = std::function<void(const std::string& cause, const std::string& error)>;

  // `asker` is the step's own process, whose memory counts with the ranks on its node.
  Launches(RunContext& run, const Step& step, const Placement& placement, ProcessId asker,
           TellProcess answer, CancelStep cancel_step);

  // Takes an MpiRequest, and answers with Launched or Refused.
  void start(const Json& message);

  // Ends the launch in progress, if any, and calls back.
  void close(Action closed);

  // The most that the ranks of one launch held.
  [[nodiscard]] MiB peak_memory() const { return peak_; }

 private:
  [[nodiscard]] RankTable table_for(const MpiRequest& request) const;
  [[nodiscard]] Command command_for(const RankTable& table, const MpiRequest& request);
  void watch_ranks(const RankTable& table);
  void await_launcher();
  void ranks_gone(NodeId node, const ProcessEnd& ending);
  void finish_if_over();

  RunContext& run_;
  const Step& step_;
  const Placement& placement_;
  ProcessId asker_;
  TellProcess answer_;
  CancelStep cancel_step_;
  Action closed_;
  MiB peak_ = 0;

  struct Launch {
    std::string description;
    pid_t launcher = 0;  // 0 once it is reaped
    int status = 0;
    std::map<NodeId, ProcessId> watches;
    MiB peak = 0;
    Seconds began = monotonic_now();
  };
  std::optional<Launch> launch_;
  Timer poll_{run_.loop};
  Timer grace_{run_.loop};
};

}  // namespace watchbill
