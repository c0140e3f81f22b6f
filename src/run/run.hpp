// The loop that carries out the scheduler's orders, and tells it what came of them.
#pragma once

#include <deque>

#include "plan/graph.hpp"
#include "record/recorder.hpp"
#include "run/running_step.hpp"

namespace watchbill {

struct RunOptions {
  bool serial = false;
  bool quiet = false;
  Seconds origin = monotonic_now();  // when the command began
};

class Run final : Residents::Listener {
 public:
  // All must outlive it.
  Run(Loop& loop, const Interpreter& python, const Plan& plan, const Graph& graph,
      const Allocation& allocation, RunOptions options);

  // Makes it a run of one lease for the program on this channel. Nothing is recorded or printed.
  void serve(ChannelPtr driver);

  // Returns the exit status. Throws Refusal if it is refused before any step has started.
  int carry_out();

  // Ends what is running, as interrupted, and starts nothing more.
  void interrupt(std::optional<int> signal, const std::string& reason);

 private:
  void all_measured() override;
  void all_ready() override;
  void heard(NodeId node, Residents::Report report) override;
  void node_lost(NodeId node, const std::string& reason) override;
  void job_ended(int signal) override;

  void begin_record();
  void record(const events::Any& event);
  void tell_scheduler(const Event& event);
  void react();
  void obey(Order order);
  void tick();
  void record_waiting();
  void stop();

  Loop& loop_;
  const Plan& plan_;
  const Graph& graph_;
  RunOptions options_;
  std::optional<Seconds> deadline_;
  ChannelPtr driver_;
  Residents residents_;
  Processes processes_;
  RunContext context_;
  std::unique_ptr<Scheduler> scheduler_;
  std::unique_ptr<Recorder> recorder_;
  std::deque<Event> events_;
  std::map<StepId, std::unique_ptr<RunningStep>> running_;
  Timer wake_{loop_};
  Timer ticker_{loop_};

  enum class Phase { starting, running, interrupted, stopping } phase_ = Phase::starting;
  std::optional<int> signal_;
  unsigned ticks_ = 0;
  events::Waiting waiting_;       // as last recorded
  std::vector<MiB> memory_used_;  // likewise, by node
};

// Runs the plan on whatever allocation this is, and returns the exit status. Throws Refusal.
int run_plan(const Interpreter& python, const Plan& plan, const Pretence& pretence,
             const RunOptions& options);

}  // namespace watchbill
