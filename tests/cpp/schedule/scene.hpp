// A scheduler with a few steps and nodes, whose whole reply to each event is read as text.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "plan/plans.hpp"
#include "schedule/scheduler.hpp"

namespace watchbill {

struct Nodes {
  int count = 1;
  int cores = 4;
  MiB memory = 4000;
  int gpus = 0;
  int sockets = 1;

  operator std::vector<Capacity>() const {
    std::vector<Capacity> nodes;
    for (int i = 0; i < count; ++i) {
      nodes.push_back({fmt::format("n{}", i), {}, memory, gpus});
      for (int core = 0; core < cores; ++core) {
        nodes.back().core_sockets.push_back(core * sockets / cores);
      }
    }
    return nodes;
  }
};

// "a n0:0,1" starts a step on two cores; "+a n0:2" starts a worker, and "-a n0:2" drains it.
class Scene {
 public:
  Scene(std::vector<Capacity> nodes, Plan plan, Policy policy = {})
      : plan_(std::move(plan)),
        graph_(graph_of(plan_)),
        scheduler(plan_, graph_, std::move(nodes), std::move(policy)) {}
  Scene(std::vector<Capacity> nodes, const std::string& steps, Policy policy = {})
      : Scene(std::move(nodes), plan_of(steps), std::move(policy)) {}

  std::string at(Seconds time) { return tell(TimePassed{}, time); }
  std::string finish(const std::string& path, std::optional<Seconds> time = {}) {
    return tell(StepEnded{id(path)}, time);
  }
  std::string fail(const std::string& path) { return tell(StepEnded{id(path), false}); }
  std::string return_worker() {
    const DrainWorker drain = draining_.at(0);
    draining_.erase(draining_.begin());
    return tell(WorkerReturned{drain.step, drain.slot});
  }

  std::string tell(const Event& event, std::optional<Seconds> time = {}) {
    now_ = time.value_or(now_);
    std::vector<std::string> words;
    for (const Order& order : scheduler.react(event, now_)) {
      words.push_back(std::visit([this](const auto& given) { return say(given); }, order));
    }
    return fmt::format("{}", fmt::join(words, "; "));
  }

  [[nodiscard]] StepId id(const std::string& path) const {
    return static_cast<StepId>(std::ranges::find(plan_.steps, path, &Step::path) -
                               plan_.steps.begin());
  }
  [[nodiscard]] std::string why_waiting(const std::string& path) const {
    for (const auto& entry : scheduler.waiting(plan_.steps.size())) {
      if (entry.first == id(path)) return entry.second;
    }
    return "not waiting";
  }

 private:
  static std::string say(const Share& share) {
    auto text = fmt::format("n{}:{}", index(share.node), fmt::join(share.cores, ","));
    return share.gpus.empty() ? text : fmt::format("{}/g{}", text, fmt::join(share.gpus, ","));
  }
  std::string say(const StartStep& order) {
    auto text = plan_.step(order.step).path;
    placements[text] = order.placement;
    for (const Share& share : order.placement) text += " " + say(share);
    return order.engine ? text + " " + engine_name(*order.engine) : text;
  }
  std::string say(const StartWorker& order) {
    slots[order.slot] = order.share;
    return fmt::format("+{} {}", plan_.step(order.step).path, say(order.share));
  }
  std::string say(const DrainWorker& order) {
    draining_.push_back(order);
    return fmt::format("-{} {}", plan_.step(order.step).path, say(slots.at(order.slot)));
  }
  std::string say(const CancelStep& order) {
    return fmt::format("cancel {}: {}", plan_.step(order.step).path, order.reason);
  }
  std::string say(const GiveUpStep& order) {
    return fmt::format("give up {}: {}", plan_.step(order.step).path, order.reason);
  }
  std::string say(const DropShared& order) {
    return fmt::format("drop {} n{}", plan_.shared[index(order.shared)].key, index(order.node));
  }
  static std::string say(const WakeAt& order) { return fmt::format("wake {:g}", order.time); }

  Plan plan_;
  Graph graph_;
  Seconds now_ = 0;
  std::vector<DrainWorker> draining_;

 public:
  Scheduler scheduler;
  std::map<std::string, Placement> placements;
  std::map<SlotId, Share> slots;
};

}  // namespace watchbill
