// Keeps its own books from the scheduler's orders alone, and fails the property that is being
// checked at the first order that breaks a promise.
#pragma once

#include <rapidcheck.h>

#include <map>
#include <set>

#include "schedule/scheduler.hpp"

namespace watchbill {

class Auditor {
 public:
  enum class Stage { pending, running, passed, failed };

  Auditor(const Plan& plan, const Graph& graph, std::vector<Capacity> nodes, bool serial)
      : stages(plan.steps.size()),
        plan_(plan),
        graph_(graph),
        nodes_(std::move(nodes)),
        serial_(serial) {}

  void note(const Event& event) {
    if (const auto* ended = std::get_if<StepEnded>(&event)) {
      stages[index(ended->step)] = ended->passed ? Stage::passed : Stage::failed;
      running.erase(ended->step);
      frozen.erase(ended->step);
      forget_slots([&](const StartWorker& slot) { return slot.step == ended->step; });
    } else if (const auto* returned = std::get_if<WorkerReturned>(&event)) {
      forget_slots([&](const StartWorker& slot) { return slot.slot == returned->slot; });
    } else if (const auto* loss = std::get_if<NodeLost>(&event)) {
      lost.insert(loss->node);
      forget_slots([&](const StartWorker& slot) { return slot.share.node == loss->node; });
    } else if (const auto* freeze = std::get_if<LeaseFrozen>(&event)) {
      frozen.erase(freeze->step);
      if (freeze->frozen) frozen.insert(freeze->step);
    }
  }

  void audit(const std::vector<Order>& orders) {
    for (const Order& order : orders) std::visit([this](const auto& given) { obey(given); }, order);
    for (const Order& order : orders) {
      const auto* start = std::get_if<StartStep>(&order);
      if (start == nullptr || !start->engine) continue;
      RC_ASSERT(workers(start->step) >= request(start->step).pool->workers.minimum);
      int gpus = 0;
      for (const auto& slot : slots) {
        if (slot.second.step == start->step)
          gpus += static_cast<int>(slot.second.share.gpus.size());
      }
      RC_ASSERT(within(gpus, request(start->step).gpus));
    }
    for (std::size_t node = 0; node < nodes_.size(); ++node) {
      if (!lost.contains(static_cast<NodeId>(node))) never_overcommitted(static_cast<NodeId>(node));
    }
  }

  std::vector<Stage> stages;
  std::map<StepId, StartStep> running;
  std::map<SlotId, StartWorker> slots;
  std::set<SlotId> draining;
  std::set<StepId> frozen;
  std::set<NodeId> lost;
  std::set<std::pair<NodeId, SharedId>> loaded;
  std::optional<Seconds> wake_at;

 private:
  template <typename Amount>
  static bool within(Amount amount, Range<Amount> range) {
    return range.minimum <= amount && amount <= range.target;
  }
  [[nodiscard]] const Request& request(StepId step) const { return plan_.step(step).request; }
  [[nodiscard]] std::ptrdiff_t workers(StepId step) const {
    return std::ranges::count_if(slots, [&](const auto& slot) {
      return slot.second.step == step && !draining.contains(slot.first);
    });
  }
  void forget_slots(const std::function<bool(const StartWorker&)>& test) {
    std::erase_if(slots, [&](const auto& slot) { return test(slot.second); });
    std::erase_if(draining, [&](SlotId slot) { return !slots.contains(slot); });
  }
  void load(StepId step, NodeId node) {
    RC_ASSERT(!lost.contains(node));
    for (const SharedId input : request(step).shared) loaded.emplace(node, input);
  }

  void obey(const StartStep& order) {
    RC_ASSERT(stages[index(order.step)] == Stage::pending);
    RC_ASSERT(!graph_.finished[index(order.step)]);
    for (const Edge edge : graph_.before[index(order.step)]) {
      const Stage stage = stages[index(edge.step)];
      RC_ASSERT(graph_.finished[index(edge.step)] || stage == Stage::passed ||
                (stage == Stage::failed && !edge.blocks));
    }
    for (const auto& other : running) {
      RC_ASSERT(!serial_ && !request(other.first).alone && !request(order.step).alone);
    }
    if (!order.engine) width_is_as_asked(request(order.step), order.placement);
    load(order.step, order.placement.at(0).node);
    stages[index(order.step)] = Stage::running;
    running[order.step] = order;
  }

  void width_is_as_asked(const Request& asked, const Placement& placement) const {
    int tasks = 0;
    int gpus = 0;
    MiB memory = 0;
    const int cores = static_cast<int>(placement.at(0).cores.size()) / placement[0].tasks;
    for (const Share& share : placement) {
      RC_ASSERT(!lost.contains(share.node));
      RC_ASSERT(std::ssize(share.cores) == cores * share.tasks);
      tasks += share.tasks;
      gpus += static_cast<int>(share.gpus.size());
      memory += share.memory;
    }
    RC_ASSERT(within(tasks, asked.tasks) && within(cores, asked.cores_per_task));
    RC_ASSERT(within(gpus, asked.gpus));
    if (asked.memory) RC_ASSERT(within(memory, *asked.memory));
    RC_ASSERT(asked.may_span_nodes || placement.size() == 1);
  }

  void obey(const StartWorker& order) {
    const StartStep& step = running.at(order.step);
    RC_ASSERT(!frozen.contains(order.step));
    RC_ASSERT(step.engine == Engine::dask || order.share.node == step.placement[0].node);
    RC_ASSERT(std::ssize(order.share.cores) == request(order.step).pool->cores_per_worker);
    RC_ASSERT(slots.emplace(order.slot, order).second);
    RC_ASSERT(workers(order.step) <= request(order.step).pool->workers.target);
    load(order.step, order.share.node);
  }

  void obey(const DrainWorker& order) {
    RC_ASSERT(slots.at(order.slot).step == order.step && !frozen.contains(order.step));
    RC_ASSERT(draining.insert(order.slot).second);
    RC_ASSERT(workers(order.step) >= request(order.step).pool->workers.minimum);
  }

  void obey(const GiveUpStep& order) {
    RC_ASSERT(stages[index(order.step)] == Stage::pending);
    RC_ASSERT(order.why != GiveUpStep::Why::no_longer_fits || !lost.empty());
    RC_ASSERT(order.why != GiveUpStep::Why::blocked ||
              std::ranges::count(stages, Stage::failed) > 0);
    stages[index(order.step)] = Stage::failed;
  }

  void obey(const CancelStep& order) { RC_ASSERT(running.contains(order.step) && !lost.empty()); }
  void obey(const DropShared& order) { RC_ASSERT(loaded.erase({order.node, order.shared}) == 1U); }
  void obey(const WakeAt& order) { wake_at = order.time; }

  void never_overcommitted(NodeId node) const {
    const Capacity& capacity = nodes_[index(node)];
    std::map<int, StepId> cores;
    std::set<int> gpus;
    MiB memory = 0;
    const auto count = [&](StepId step, const Share& share, bool driver) {
      if (share.node != node) return;
      for (const int core : share.cores) {
        const auto holder = cores.emplace(core, step);
        RC_ASSERT(core < std::ssize(capacity.core_sockets));
        RC_ASSERT(holder.second || (driver && holder.first->second == step));
      }
      for (const int gpu : share.gpus) RC_ASSERT(gpu < capacity.gpus && gpus.insert(gpu).second);
      if (request(step).memory) memory += share.memory;
    };
    for (const auto& slot : slots) count(slot.second.step, slot.second.share, false);
    for (const auto& step : running) {
      for (const Share& share : step.second.placement) {
        count(step.first, share, step.second.engine.has_value());
      }
      if (step.second.placement[0].node != node) continue;
      for (const SharedId input : request(step.first).shared) {
        RC_ASSERT(loaded.contains({node, input}));
      }
    }
    for (const auto& input : loaded) {
      if (input.first == node) memory += plan_.shared[index(input.second)].memory;
    }
    RC_ASSERT(memory <= capacity.memory);
  }

  const Plan& plan_;
  const Graph& graph_;
  std::vector<Capacity> nodes_;
  bool serial_;
};

}  // namespace watchbill
