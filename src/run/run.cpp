#include "run/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/fields.hpp"
#include "base/lenient.hpp"

namespace watchbill {
namespace {

constexpr Seconds tick_period = 0.25;
constexpr std::size_t most_waiting_reasons = 200;

std::vector<Capacity> capacities(const std::vector<Node>& nodes) {
  std::vector<Capacity> found;
  for (const Node& node : nodes) {
    found.push_back({.name = node.name,
                     .memory = node.hardware.memory,
                     .gpus = static_cast<int>(node.hardware.gpus.devices.size())});
    for (const Core& core : node.hardware.cores) found.back().core_sockets.push_back(core.socket);
  }
  return found;
}

wire::AvailableResources available_in(const std::vector<Capacity>& nodes) {
  wire::AvailableResources available{.nodes = static_cast<int>(nodes.size())};
  for (const Capacity& node : nodes) {
    const auto cores = static_cast<int>(node.core_sockets.size());
    available.cores += cores;
    available.cores_per_node = std::max(available.cores_per_node, cores);
    available.gpus += node.gpus;
    available.gpus_per_node = std::max(available.gpus_per_node, node.gpus);
  }
  return available;
}

const char* why_name(GiveUpStep::Why why) {
  constexpr std::array names{"blocked", "no_longer_fits", "out_of_time"};
  return names.at(static_cast<std::size_t>(why));
}

}  // namespace

Run::Run(Loop& loop, const Interpreter& python, const Plan& plan, const Graph& graph,
         const Allocation& allocation, RunOptions options)
    : loop_(loop),
      plan_(plan),
      graph_(graph),
      options_(options),
      residents_(loop, allocation, plan, *this),
      processes_(loop, plan, residents_, std::bind_front(&Run::record, this)),
      context_{loop,
               python,
               plan,
               allocation,
               residents_,
               processes_,
               std::bind_front(&Run::record, this),
               [this](const Event& event) { tell_scheduler(event); },
               options.serial,
               unix_now() - (monotonic_now() - options.origin)},
      memory_used_(allocation.nodes.size()) {
  if (allocation.time_left) deadline_ = monotonic_now() + *allocation.time_left - options.origin;
}

void Run::serve(ChannelPtr driver) {
  driver_ = std::move(driver);
  driver_->listen(
      [this](Json message) {
        if (wire::as<wire::Stop>(message)) return interrupt(std::nullopt, "the pool was shut down");
        if (!running_.empty()) running_.begin()->second->hear(std::move(message));
      },
      [this](const std::string&) { interrupt(std::nullopt, "the pool's caller is gone"); });
}

int Run::carry_out() {
  if (std::ranges::count(graph_.finished, false) == 0) {
    begin_record();  // nothing is left to do, so no resident is needed
  } else {
    residents_.start(context_.python);
    loop_.on_signals({SIGINT, SIGTERM, SIGHUP}, [this](int signal) { job_ended(signal); });
    loop_.run();
  }
  const bool passed = recorder_ && recorder_->finish(signal_);
  if (signal_) return 128 + *signal_;
  return passed && recorder_->trouble().empty() ? 0 : 1;
}

// A step that could never fit is refused here, without waiting for the imports.
void Run::all_measured() {
  auto nodes = capacities(residents_.nodes());
  context_.available = available_in(nodes);
  Policy policy{.deadline = deadline_};
  if (options_.serial) policy.ordering = Policy::Ordering::serial;
  if (!driver_) policy.durations = expected_durations(plan_);
  scheduler_ = std::make_unique<Scheduler>(plan_, graph_, std::move(nodes), std::move(policy));
}

void Run::all_ready() {
  phase_ = Phase::running;
  if (!driver_) begin_record();
  ticker_.every(tick_period, [this] { tick(); });
  tell_scheduler(TimePassed{});
}

void Run::begin_record() {
  std::vector<events::ListedNode> nodes;
  for (const Node& node : residents_.nodes()) {
    if (node.ready_at == 0) continue;
    nodes.push_back({.name = node.name,
                     .cores = static_cast<int>(node.hardware.cores.size()),
                     .gpus = static_cast<int>(node.hardware.gpus.devices.size()),
                     .memory_mib = node.hardware.memory,
                     .memory_origin = node.hardware.memory_origin,
                     .ready_seconds = node.ready_at - options_.origin});
  }
  constexpr std::array systems{"local", "slurm", "pbs", "mpiexec"};
  const Allocation& allocation = context_.allocation;
  recorder_ = std::make_unique<Recorder>(
      plan_, graph_,
      RecorderOptions{
          .voice = options_.serial ? Voice::serial : Voice::parallel,
          .quiet = options_.quiet,
          .origin = options_.origin,
          .allocation = {.system = systems.at(static_cast<int>(allocation.system)),
                         .job = allocation.job,
                         .time_left = deadline_,
                         .cores = nodes.empty() ? 0 : static_cast<int>(context_.available.cores),
                         .nodes = nodes}});
  for (std::size_t position = 0; position < plan_.steps.size(); ++position) {
    if (!graph_.finished[position]) continue;
    const Step& step = plan_.steps[position];
    record(events::StepSkipped{step.path, step.cached() ? "cached" : "already completed",
                               read_leniently<Verdict>(step.finished)});
  }
}

void Run::record(const events::Any& event) {
  if (recorder_) recorder_->record(event);
}

void Run::heard(NodeId node, Residents::Report report) {
  if (auto* relay = std::get_if<wire::Relay>(&report)) return processes_.heard(std::move(*relay));
  if (const auto* ended = std::get_if<wire::Ended>(&report)) return processes_.ended(*ended);
  const MiB used = std::get<wire::Heartbeat>(report).used;
  MiB& recorded = memory_used_[index(node)];
  if (std::abs(used - recorded) > std::max<MiB>(recorded / 10, 8)) {
    record(events::MemoryUsed{residents_.node(node).name, recorded = used});
  }
}

void Run::node_lost(NodeId node, const std::string& reason) {
  if (phase_ == Phase::running) {
    record(events::NodeLost{residents_.node(node).name, reason});
  }
  tell_scheduler(NodeLost{node});
  for (const auto& [id, step] : running_) step->node_lost(node, reason);
  processes_.node_lost(node, reason);
}

void Run::job_ended(int signal) { interrupt(signal, "the run was sent " + signal_name(signal)); }

void Run::interrupt(std::optional<int> signal, const std::string& reason) {
  if (phase_ > Phase::running) return;
  signal_ = signal;
  if (phase_ == Phase::starting) {
    phase_ = Phase::stopping;
    return loop_.stop();
  }
  phase_ = Phase::interrupted;
  record(events::RunInterrupted{signal, reason});
  events_.emplace_front(Stopping{});  // ahead of anything that could start a step
  tell_scheduler(TimePassed{});
  for (const auto& [id, step] : running_) step->cancel("interrupted", reason);
}

// Through the loop, so that nothing is called back or destroyed in the middle of its own work.
void Run::tell_scheduler(const Event& event) {
  events_.push_back(event);
  loop_.post([this] { react(); });
}

void Run::react() {
  while (!events_.empty() && phase_ != Phase::stopping) {
    const Event event = events_.front();
    events_.pop_front();
    if (const auto* ended = std::get_if<StepEnded>(&event)) running_.erase(ended->step);
    auto orders = scheduler_->react(event, monotonic_now() - options_.origin);
    std::vector<StepId> admitted;
    for (Order& order : orders) {
      if (const auto* start = std::get_if<StartStep>(&order)) admitted.push_back(start->step);
      obey(std::move(order));
    }
    for (const StepId step : admitted) running_.at(step)->begin(graph_.rerun_reason[index(step)]);
    if (running_.empty() && (scheduler_->done() || phase_ == Phase::interrupted)) stop();
  }
}

void Run::obey(Order order) {
  std::visit(
      Match{[this](StartStep& start) {
              const StepId step = start.step;
              running_[step] = std::make_unique<RunningStep>(context_, std::move(start), driver_);
            },
            [this](StartWorker& start) {
              running_.at(start.step)->lease()->grant(start.slot, std::move(start.share));
            },
            [this](DrainWorker& drain) { running_.at(drain.step)->lease()->drain(drain.slot); },
            [this](CancelStep& cancel) { running_.at(cancel.step)->lose_lease(cancel.reason); },
            [this](GiveUpStep& give_up) {
              record(events::StepBlocked{plan_.step(give_up.step).path, why_name(give_up.why),
                                         give_up.reason});
            },
            [this](DropShared& drop) { processes_.drop_shared(drop.node, drop.shared); },
            [this](WakeAt& wake) {
              wake_.after(wake.time + options_.origin - monotonic_now(),
                          [this] { tell_scheduler(TimePassed{}); });
            }},
      order);
}

void Run::tick() {
  // Leases that each wait for more workers would wait for one another for ever.
  const auto stuck = [](const auto& entry) {
    return entry.second->lease() != nullptr && entry.second->lease()->stuck();
  };
  const bool all_stuck = std::ranges::all_of(running_, stuck);
  for (const auto& entry : running_) {
    if (stuck(entry) && (all_stuck || !scheduler_->may_grow(entry.first))) {
      entry.second->lease()->give_no_more();
      if (all_stuck) break;  // what this one gives up may be enough for the rest
    }
  }
  if (!recorder_) return;
  if (ticks_++ % 4 == 0) record_waiting();
  recorder_->tick();
  if (!recorder_->trouble().empty()) interrupt(std::nullopt, recorder_->trouble());
}

void Run::record_waiting() {
  std::map<std::string, std::string> reasons;
  for (auto& [step, reason] : scheduler_->waiting(most_waiting_reasons)) {
    reasons[plan_.step(step).path] = std::move(reason);
  }
  if (reasons != waiting_.reasons) record(waiting_ = {std::move(reasons)});
}

void Run::stop() {
  phase_ = Phase::stopping;
  ticker_.cancel();
  wake_.cancel();
  residents_.stop([this] { loop_.stop(); });
}

int run_plan(const Interpreter& python, const Plan& plan, const Pretence& pretence,
             const RunOptions& options) {
  const Graph graph =
      build_graph(plan, [](const std::string& path) { return access(path.c_str(), F_OK) == 0; });
  const Allocation allocation = read_allocation(pretence, plan.settings);
  Loop loop;
  return Run(loop, python, plan, graph, allocation, options).carry_out();
}

}  // namespace watchbill
