#include "schedule/simulation.hpp"

#include <queue>

namespace watchbill {
namespace {

class Simulation {
 public:
  Simulation(const Plan& plan, Scheduler& scheduler, const std::vector<Seconds>& durations)
      : plan_(plan), scheduler_(scheduler), durations_(durations), progress_(plan.steps.size()) {}

  Seconds run() {
    react(TimePassed{});
    while (!scheduler_.done()) {
      if (!returned_.empty()) {
        const WorkerReturned worker = returned_.front();
        returned_.pop();
        react(worker);
      } else if (wake_at_ && *wake_at_ < endings_.top().time) {
        now_ = *std::exchange(wake_at_, std::nullopt);
        react(TimePassed{});
      } else {
        const Ending ending = endings_.top();
        endings_.pop();
        if (ending.revision != progress_[index(ending.step)].revision) continue;
        now_ = ending.time;
        react(StepEnded{ending.step});
      }
    }
    return now_;
  }

 private:
  struct Progress {
    Seconds left = 0;  // at its target width
    Seconds since = 0;
    double speed = 0;  // its cores over its target
    std::uint32_t revision = 0;
  };
  struct Ending {
    Seconds time;
    StepId step;
    std::uint32_t revision;
    auto operator<=>(const Ending&) const = default;
  };

  void react(const Event& event) {
    for (const Order& order : scheduler_.react(event, now_)) {
      std::visit([this](const auto& given) { obey(given); }, order);
    }
  }

  void obey(const StartStep& order) {
    progress_[index(order.step)] = {.left = durations_[index(order.step)], .since = now_};
    if (order.engine) return;
    double cores = 0;
    for (const Share& share : order.placement) cores += static_cast<double>(share.cores.size());
    change_speed(order.step, cores / static_cast<double>(request(order.step).target_cores()));
  }
  void obey(const StartWorker& order) { change_speed(order.step, one_worker(order.step)); }
  void obey(const DrainWorker& order) {
    change_speed(order.step, -one_worker(order.step));
    returned_.push({order.step, order.slot});
  }
  void obey(const WakeAt& order) { wake_at_ = order.time; }
  void obey(const auto& /*of no consequence where nothing fails*/) {}

  [[nodiscard]] const Request& request(StepId step) const { return plan_.step(step).request; }
  [[nodiscard]] double one_worker(StepId step) const {
    return 1.0 / request(step).pool->workers.target;
  }

  void change_speed(StepId step, double change) {
    Progress& progress = progress_[index(step)];
    progress.left = std::max(0.0, progress.left - (now_ - progress.since) * progress.speed);
    progress.since = now_;
    progress.speed += change;
    endings_.push({now_ + progress.left / progress.speed, step, ++progress.revision});
  }

  const Plan& plan_;
  Scheduler& scheduler_;
  const std::vector<Seconds>& durations_;
  std::vector<Progress> progress_;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> endings_;
  std::queue<WorkerReturned> returned_;
  std::optional<Seconds> wake_at_;
  Seconds now_ = 0;
};

}  // namespace

Seconds simulate(const Plan& plan, const Graph& graph, std::vector<Capacity> nodes,
                 const std::vector<Seconds>& durations, Policy::Ordering ordering) {
  Scheduler scheduler(plan, graph, std::move(nodes),
                      {.ordering = ordering, .durations = {durations.begin(), durations.end()}});
  return Simulation(plan, scheduler, durations).run();
}

}  // namespace watchbill
