// Random suites on random nodes, with random failures.
#include <gtest/gtest.h>

#include "plan/profile.hpp"
#include "schedule/auditor.hpp"
#include "schedule/scene.hpp"
#include "schedule/simulation.hpp"

namespace watchbill {
namespace {

int pick(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}
bool one_in(int count) { return pick(1, count) == count; }
Range<int> range_within(int least, int most) {
  const int target = pick(least, most);
  return {one_in(2) ? target : pick(least, target), target};
}
template <typename Items>
const auto& one_of(const Items& items) {
  return *std::next(items.begin(), pick(0, static_cast<int>(items.size()) - 1));
}

std::vector<Capacity> random_nodes() {
  std::vector<Capacity> nodes(pick(1, 4));
  for (Capacity& node : nodes) {
    node = {"node", std::vector<int>(pick(1, 8)), pick(1000, 4000), pick(0, 3)};
    for (int& socket : node.core_sockets) socket = pick(0, 1);
  }
  return nodes;
}

Request random_request() {
  Request request{.may_span_nodes = !one_in(5), .alone = one_in(20)};
  if (one_in(3)) {
    request.pool = {.workers = range_within(1, 12), .cores_per_worker = pick(1, 2)};
    if (one_in(3)) request.pool->engine = one_in(2) ? Engine::dask : Engine::embedded;
  } else if (one_in(3)) {
    request.tasks = range_within(1, 12);
  }
  if (one_in(2)) request.cores_per_task = range_within(1, 4);
  if (one_in(4)) request.gpus = range_within(0, 4);
  if (one_in(2)) {
    const auto memory = range_within(100, 5000);
    request.memory = {memory.minimum, memory.target};
  }
  for (const SharedId input : {SharedId{0}, SharedId{1}}) {
    if (one_in(4)) request.shared.push_back(input);
  }
  return request;
}

// A request that the nodes refuse becomes the smallest there is.
Plan random_plan(const std::vector<Capacity>& nodes) {
  Plan plan{.shared = {{"s", "s", pick(1, 900)}, {"t", "t", pick(1, 2000)}}};
  for (int i = 0, count = pick(1, 20); i < count; ++i) {
    Step step{.path = std::to_string(i), .request = random_request()};
    if (refusal_of([&] { Scene(nodes, Plan{.steps = {step}, .shared = plan.shared}); }) !=
        "accepted") {
      step.request = {};
    }
    if (one_in(2)) step.estimate = pick(0, 30);
    if (one_in(10)) step.finished = Json::object();
    for (auto* earlier : {&step.needs, &step.follows, &step.after}) {
      if (i > 0 && one_in(3)) earlier->push_back(std::to_string(pick(0, i - 1)));
    }
    plan.steps.push_back(std::move(step));
  }
  return plan;
}

struct World {
  World(std::vector<Capacity> capacities, Plan steps, const Policy& policy = {})
      : nodes(std::move(capacities)),
        plan(std::move(steps)),
        graph(graph_of(plan)),
        scheduler(plan, graph, nodes, policy),
        books(plan, graph, nodes, policy.ordering == Policy::Ordering::serial) {
    tell(TimePassed{});
  }

  void tell(const Event& event) {
    books.note(event);
    books.audit(scheduler.react(event, now));
  }
  void return_worker(SlotId slot) { tell(WorkerReturned{books.slots.at(slot).step, slot}); }

  // Honours every drain and alarm. If that went on for ever, leases would be thrashing.
  void settle() {
    for (int round = 0; !books.draining.empty() || books.wake_at; ++round) {
      RC_ASSERT(round < 500);
      if (!books.draining.empty()) {
        return_worker(*books.draining.begin());
      } else {
        now = std::max(now, *std::exchange(books.wake_at, std::nullopt));
        tell(TimePassed{});
      }
    }
  }

  std::vector<Capacity> nodes;
  Plan plan;
  Graph graph;
  Scheduler scheduler;
  Auditor books;
  Seconds now = 0;
};

void something_happens(World& world) {
  world.now += pick(0, 4);
  const StepId step = one_of(world.books.running).first;
  const int choice = pick(0, 39);
  if (choice < 16) {
    world.tell(StepEnded{step, !one_in(8)});
  } else if (choice < 24 && !world.books.draining.empty()) {
    world.return_worker(one_of(world.books.draining));
  } else if (choice < 30) {
    world.tell(DemandChanged{step, pick(0, 12)});
  } else if (choice < 33) {
    world.tell(LeaseFrozen{step, one_in(2)});
  } else if (choice < 39) {
    world.settle();
  } else {
    world.tell(NodeLost{static_cast<NodeId>(pick(0, static_cast<int>(world.nodes.size()) - 1))});
  }
}

void check(const std::function<void()>& property) {
  constexpr int rounds = 5;  // of RapidCheck's hundred cases
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < rounds; ++round) property();
  }));
}

TEST(Property, NeverOvercommittedOutOfOrderOrStalled) {
  check([] {
    const auto nodes = random_nodes();
    Policy policy{.ordering = static_cast<Policy::Ordering>(one_in(3) ? pick(1, 2) : 0)};
    if (one_in(5)) policy.deadline = pick(0, 100);
    World world(nodes, random_plan(nodes), policy);
    while (!world.scheduler.done()) {
      RC_ASSERT(!world.books.running.empty());
      for (const auto& entry : world.scheduler.waiting(3)) RC_ASSERT(!entry.second.empty());
      something_happens(world);
    }
    RC_ASSERT(world.books.running.empty());
    for (std::size_t i = 0; i < world.plan.steps.size(); ++i) {
      RC_ASSERT(world.graph.finished[i] || world.books.stages[i] != Auditor::Stage::pending);
    }
    for (const auto& input : world.books.loaded) RC_ASSERT(world.books.lost.contains(input.first));
  });
}

// The wide step is the most urgent once its gate has passed. Busy leases never end, and small steps
// end in the order that they began.
TEST(Property, AWideStepIsNeverStarvedBySmallStepsOrBusyLeases) {
  check([] {
    const Nodes nodes{.count = pick(1, 3), .cores = pick(4, 6)};
    const int leases = pick(0, 2);
    const int cores = nodes.count * nodes.cores;
    Plan plan = plan_of(R"({"path":"gate"},{"path":"wide","needs":["gate"]},
                           {"path":"tail","needs":["wide"],"estimate":1000})");
    Request& wide = plan.steps[1].request;
    const int kind = pick(0, 2);
    const int width = pick(2, (kind == 0 ? nodes.cores : cores) - leases);
    wide.may_span_nodes = true;
    if (kind == 0) wide.cores_per_task = {width, width};
    if (kind == 1) wide.tasks = {width, width};
    if (kind == 2) wide.pool = {.workers = {width, width}, .engine = Engine::dask};
    for (int i = 0; i < leases + 4 * cores; ++i) {
      Step& step = plan.steps.emplace_back(Step{.path = std::to_string(i)});
      step.request.may_span_nodes = true;
      if (i < leases) step.request.pool = {.workers = {1, pick(1, 20)}};
    }
    const bool known = one_in(2);
    for (Step& step : plan.steps) {
      if (!step.estimate && (known || step.path == "gate")) step.estimate = 1;
    }

    World world(nodes, plan);
    world.tell(StepEnded{StepId{0}});
    for (int ended = 0;; ++ended) {
      world.settle();
      if (world.books.running.contains(StepId{1})) break;
      const auto oldest = std::ranges::find_if(
          world.books.running, [](const auto& entry) { return !entry.second.engine; });
      RC_ASSERT(oldest != world.books.running.end());
      RC_ASSERT(ended <
                2 * cores + 3);  // those it found running, those that overtook, and an overrun
      world.now += 1;
      world.tell(StepEnded{oldest->first});
    }
  });
}

TEST(Property, NoPredictionBeatsTheFloor) {
  check([] {
    const auto nodes = random_nodes();
    const Plan plan = random_plan(nodes);
    const Graph graph = graph_of(plan);
    std::vector<Seconds> durations(plan.steps.size());
    for (Seconds& duration : durations) duration = pick(0, 30);
    std::int64_t cores = 0;
    for (const Capacity& node : nodes) cores += std::ssize(node.core_sockets);
    RC_ASSERT(simulate(plan, graph, nodes, durations, Policy::Ordering::critical_path) + 1e-6 >=
              Profile(plan, graph, durations).floor(cores));
  });
}

}  // namespace
}  // namespace watchbill
