#include <gmock/gmock.h>

#include "schedule/scene.hpp"

namespace watchbill {
namespace {

std::string opening(Nodes nodes, const std::string& fields) {
  return Scene(nodes, R"({"path":"p",)" + fields + "}").at(0);
}

TEST(Lease, TheDriverSharesAWorkersCoreUnlessOneIsLeftOver) {
  EXPECT_EQ(opening({.cores = 1}, R"("pool":{"workers":1})"), "p n0:0 embedded; +p n0:0");
  EXPECT_EQ(opening({.cores = 2}, R"("pool":{"workers":2})"), "p n0:0 embedded; +p n0:0; +p n0:1");
  EXPECT_EQ(opening({.cores = 3}, R"("pool":{"workers":2})"), "p n0:2 embedded; +p n0:0; +p n0:1");
}

TEST(Lease, TheEngineFollowsFromWhetherTheTargetFitsOneNode) {
  const Nodes two{.count = 2, .cores = 2};
  EXPECT_EQ(opening(two, R"("pool":{"workers":2})"), "p n1:0 embedded; +p n1:0; +p n1:1");
  EXPECT_EQ(opening(two, R"("pool":{"workers":3,"min_workers":1})"),
            "p n0:0 dask; +p n0:0; +p n1:0; +p n0:1");
  EXPECT_EQ(opening(two, R"("pool":{"workers":2,"engine":"dask"})"),
            "p n0:1 dask; +p n0:0; +p n1:0");
  EXPECT_EQ(opening(two, R"("pool":{"workers":2},"memory_mib":6000)"),
            "p n0:1 dask; +p n0:0; +p n1:0");
  EXPECT_EQ(opening({.cores = 2}, R"("pool":{"workers":64,"min_workers":1})"),
            "p n0:0 embedded; +p n0:0; +p n0:1");
}

TEST(Lease, AnOutsideDriverGetsEmbeddedOnlyOnItsOwnNode) {
  const auto from = [](std::optional<NodeId> node, std::optional<Engine> engine = {}) {
    Plan plan = plan_of(R"({"path":"p","pool":{"workers":2}})");
    PoolRequest& pool = *plan.steps[0].request.pool;
    pool = {.workers = pool.workers, .engine = engine, .outside_driver = true, .driver_node = node};
    return Scene(Nodes{.count = 2}, plan).at(0);
  };
  EXPECT_EQ(from(NodeId{0}), "p embedded; +p n0:0; +p n0:1");
  EXPECT_EQ(from(std::nullopt), "p dask; +p n0:0; +p n1:0");
  EXPECT_THAT(refusal_of([&] { from(std::nullopt, Engine::embedded); }),
              testing::StartsWith("the pool can never start: the embedded engine works only on"));
}

TEST(Lease, AWorkersMemoryFollowsTheTargetNotTheGrant) {
  Scene scene(Nodes{.cores = 2},
              R"({"path":"p","memory_mib":9000,"pool":{"workers":8,"min_workers":1}})");
  EXPECT_EQ(scene.at(0), "p n0:0 embedded; +p n0:0; +p n0:1");
  EXPECT_EQ(scene.placements["p"][0].memory, 1000);
  EXPECT_EQ(scene.slots[SlotId{1}].memory, 1000);
}

TEST(Lease, SharedInputsAreAdmittedWithItAndLeaveItEveryCore) {
  Scene scene(Nodes{.cores = 2}, plan_of(R"({"path":"large","memory_mib":2000},
                         {"path":"p","shared":["s"],"pool":{"workers":2,"min_workers":1}})",
                                         R"({"shared":[{"key":"s","memory_mib":3000}]})"));
  EXPECT_EQ(scene.at(0), "large n0:0");
  EXPECT_EQ(scene.finish("large"), "p n0:0 embedded; +p n0:0; +p n0:1");
}

TEST(Lease, GpusAreDealtEvenlyToWorkersOnTheirOwnNodes) {
  EXPECT_EQ(opening({.gpus = 4}, R"("gpus":3,"pool":{"workers":2})"),
            "p n0:2 embedded; +p n0:0/g0,1; +p n0:1/g2");
  EXPECT_EQ(opening({.count = 2, .gpus = 1},
                    R"("gpus":4,"min_gpus":1,"pool":{"workers":4,"min_workers":1})"),
            "p n0:1 dask; +p n0:0/g0; +p n1:0/g0");
  EXPECT_EQ(opening({.cores = 2, .gpus = 4}, R"("gpus":4,"pool":{"workers":4,"min_workers":1})"),
            "p n0:0 embedded; +p n0:0/g0,1; +p n0:1/g2,3");
}

TEST(Lease, LeavesRoomForReadyStepsAndGrowsAsTheyEnd) {
  Scene scene(Nodes{.cores = 3},
              R"({"path":"p","pool":{"workers":8,"min_workers":1}},{"path":"a"})");
  EXPECT_EQ(scene.at(0), "p n0:0 embedded; +p n0:0; a n0:1; +p n0:2");
  EXPECT_TRUE(scene.scheduler.may_grow(scene.id("p")));
  EXPECT_EQ(scene.finish("a"), "+p n0:1");
  EXPECT_FALSE(scene.scheduler.may_grow(scene.id("p")));
}

// A lease that has every core but the gate's, and a wide step behind the gate.
class Crowded : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(scene.at(0), "gate n0:0; p n0:1 embedded; +p n0:1; +p n0:2; +p n0:3");
  }
  Scene scene{Nodes{}, R"({"path":"p","pool":{"workers":4,"min_workers":1}},{"path":"gate"},
                          {"path":"wide","cpus_per_task":3,"needs":["gate"]})"};
  StepId lease = scene.id("p");
};

TEST_F(Crowded, ABusyLeaseDrainsForAStepThatHasWaitedTooLongAndGrowsBack) {
  EXPECT_EQ(scene.finish("gate", 10), "wake 13");
  EXPECT_EQ(scene.at(13), "-p n0:3; -p n0:2");
  EXPECT_EQ(scene.return_worker(), "");
  EXPECT_EQ(scene.return_worker(), "wide n0:0,2,3");
  EXPECT_EQ(scene.finish("wide"), "+p n0:0; +p n0:2; +p n0:3");
}

TEST_F(Crowded, AnIdleLeaseDrainsOnlyOnceSomeoneWantsTheRoom) {
  EXPECT_EQ(scene.tell(DemandChanged{lease, 0}), "");
  EXPECT_EQ(scene.finish("gate", 10), "-p n0:3; -p n0:2; wake 13");
}

TEST_F(Crowded, AFrozenLeaseNeitherGrowsNorDrains) {
  EXPECT_EQ(scene.tell(LeaseFrozen{lease}), "");
  EXPECT_EQ(scene.finish("gate", 10), "wake 13");
  EXPECT_EQ(scene.at(13), "");
  EXPECT_EQ(scene.tell(LeaseFrozen{lease, false}), "-p n0:3; -p n0:2");
}

TEST(Lease, IdleSlotsGoToABusyLease) {
  Scene scene(Nodes{.cores = 3}, R"({"path":"p","pool":{"workers":3,"min_workers":1}},
                                    {"path":"q","pool":{"workers":3,"min_workers":1}})");
  EXPECT_EQ(scene.at(0), "p n0:0 embedded; +p n0:0; q n0:1 embedded; +q n0:1; +p n0:2");
  EXPECT_EQ(scene.tell(DemandChanged{scene.id("p"), 1}), "-p n0:2");
  EXPECT_EQ(scene.return_worker(), "+q n0:2");
}

TEST(Lease, MovesOffALostNodeOrIsCancelledIfItsMinimumCannot) {
  const std::string steps = R"({"path":"p","pool":{"workers":4,"engine":"dask"}})";
  Scene roomy(Nodes{.count = 2, .cores = 8}, steps);
  EXPECT_EQ(roomy.at(0), "p n0:2 dask; +p n0:0; +p n1:0; +p n0:1; +p n1:1");
  EXPECT_EQ(roomy.tell(NodeLost{NodeId{1}}), "+p n0:3; +p n0:4");

  Scene tight(Nodes{.count = 2, .cores = 2}, steps);
  tight.at(0);
  EXPECT_EQ(tight.tell(NodeLost{NodeId{1}}),
            "cancel p: node n1 was lost, and the rest cannot hold its minimum of 4 workers");
}

}  // namespace
}  // namespace watchbill
