#include <gmock/gmock.h>

#include "schedule/scene.hpp"

namespace watchbill {
namespace {

TEST(Placement, AStepWaitsForCoresAndSaysSo) {
  Scene scene(Nodes{}, R"({"path":"a","cpus_per_task":3},{"path":"b","cpus_per_task":2})");
  EXPECT_EQ(scene.at(0), "a n0:0,1,2");
  EXPECT_EQ(scene.why_waiting("b"),
            "it needs 2 cores on one node, and no node has more than 1 core free");
  EXPECT_EQ(scene.finish("a"), "b n0:0,1");
  EXPECT_FALSE(scene.scheduler.done());
  EXPECT_EQ(scene.finish("b"), "");
  EXPECT_TRUE(scene.scheduler.done());
}

TEST(Placement, AFullWidthStepWaitsForAllThatTheIdleAllocationWouldGiveIt) {
  Scene scene(Nodes{.count = 2}, R"({"path":"a","estimate":9},
      {"path":"model","ntasks":64,"min_tasks":2,"full_width":true,"needs":["b"]},{"path":"b"})");
  scene.at(0);
  EXPECT_EQ(scene.finish("b"), "");
  EXPECT_EQ(scene.finish("a"), "model n0:0,1,2,3 n1:0,1,2,3");
}

TEST(Placement, NoNodeTakesMoreOfAStepsTasksThanItsLimit) {
  Scene spread(Nodes{.count = 2}, R"({"path":"a","ntasks":4,"max_tasks_per_node":3})");
  EXPECT_EQ(spread.at(0), "a n0:0,1,2 n1:0");
  Scene narrowed(Nodes{.count = 2},
                 R"({"path":"a","ntasks":8,"min_tasks":1,"max_tasks_per_node":2})");
  EXPECT_EQ(narrowed.at(0), "a n0:0,1 n1:0,1");
  EXPECT_THAT(
      refusal_of(
          [] { Scene(Nodes{.count = 2}, R"({"path":"a","ntasks":5,"max_tasks_per_node":2})"); }),
      testing::HasSubstr("5 tasks, and max_mpi_tasks_per_node allows 2 on each of 2 nodes"));
}

TEST(Placement, DeclaredMemoryHoldsAStepBackThoughCoresAreIdle) {
  Scene scene(Nodes{}, R"({"path":"a","memory_mib":3500},{"path":"b","memory_mib":600},
                          {"path":"undeclared"})");
  EXPECT_EQ(scene.at(0), "a n0:0");
  EXPECT_EQ(scene.why_waiting("b"),
            "it needs 600 MiB of memory on one node, and no node has more "
            "than 500 MiB of memory free");
  EXPECT_EQ(scene.finish("a"), "b n0:0; undeclared n0:1");
  EXPECT_EQ(scene.placements["undeclared"][0].memory, 1000);
}

TEST(Placement, UndeclaredStepsFillTheCoresEvenBesideASharedInput) {
  Scene scene(Nodes{.cores = 3, .memory = 1000},
              plan_of(R"({"path":"a"},{"path":"b","shared":["s"]},{"path":"c"})",
                      R"({"shared":[{"key":"s","memory_mib":500}]})"));
  EXPECT_EQ(scene.at(0), "a n0:0; b n0:1; c n0:2");
}

TEST(Placement, CoresComeFromOneSocketWhereTheyCan) {
  Scene scene(Nodes{.cores = 8, .sockets = 2},
              R"({"path":"a","cpus_per_task":3},{"path":"b","cpus_per_task":2},{"path":"c"})");
  EXPECT_EQ(scene.at(0), "a n0:0,1,2; b n0:4,5; c n0:3");
}

TEST(Placement, GpusAreDealtOnceEach) {
  Scene scene(Nodes{.gpus = 3}, R"({"path":"a","gpus":2},{"path":"b","gpus":2,"min_gpus":1},
                                   {"path":"c","gpus":1})");
  EXPECT_EQ(scene.at(0), "a n0:0/g0,1; b n0:1/g2");
  EXPECT_EQ(scene.finish("b"), "c n0:1/g2");
}

TEST(Placement, AWidthLiesBetweenMinimumAndTarget) {
  Scene scene(Nodes{}, R"({"path":"a","cpus_per_task":64,"min_cpus_per_task":2,
                           "memory_mib":9000,"min_memory_mib":100})");
  EXPECT_EQ(scene.at(0), "a n0:0,1,2,3");
  EXPECT_EQ(scene.placements["a"][0].memory, 4000);
}

TEST(Placement, IndependentStepsSpreadOverNodes) {
  Scene scene(Nodes{.count = 2}, R"({"path":"a"},{"path":"b"},{"path":"c"})");
  EXPECT_EQ(scene.at(0), "a n1:0; b n0:0; c n1:1");
}

TEST(Placement, StepsPackWhileAWideOneIsToCome) {
  Scene scene(Nodes{.count = 2}, R"({"path":"a"},{"path":"b"},{"path":"c"},
                                    {"path":"wide","cpus_per_task":4,"needs":["a"]})");
  EXPECT_EQ(scene.at(0), "a n1:0; b n1:1; c n1:2");
  EXPECT_EQ(scene.finish("a"), "wide n0:0,1,2,3");
}

TEST(Placement, MpiTasksSpanNodesWithTheirPartOfMemoryAndGpus) {
  Scene scene(Nodes{.count = 3, .cores = 5, .gpus = 2},
              R"({"path":"mpi","ntasks":5,"cpus_per_task":2,"gpus":5,"memory_mib":5000})");
  EXPECT_EQ(scene.at(0), "mpi n0:0,1,2,3/g0,1 n1:0,1,2,3/g0,1 n2:0,1/g0");
  EXPECT_EQ(scene.placements["mpi"][0].tasks, 2);
  EXPECT_EQ(scene.placements["mpi"][0].memory, 2000);
  EXPECT_EQ(scene.placements["mpi"][2].memory, 1000);
}

TEST(Placement, MpiGivesUpTasksToFitAndKeepsItsGpusPerTask) {
  EXPECT_EQ(Scene(Nodes{.count = 2, .cores = 2, .gpus = 4},
                  R"({"path":"mpi","ntasks":16,"min_tasks":2,"gpus":16,"min_gpus":2})")
                .at(0),
            "mpi n0:0,1/g0,1 n1:0,1/g0,1");
  EXPECT_EQ(Scene(Nodes{.count = 2, .cores = 2},
                  R"({"path":"mpi","ntasks":4,"min_tasks":1,"may_span_nodes":false})")
                .at(0),
            "mpi n1:0,1");
}

TEST(Placement, UnlikeNodesEachGetWhatTheyCanHold) {
  Scene scene({{"fat", {0, 0}, 9000}, {"thin", {0, 0, 0, 0}, 1000}},
              R"({"path":"large","memory_mib":8000},{"path":"wide","cpus_per_task":4})");
  EXPECT_EQ(scene.at(0), "wide n1:0,1,2,3; large n0:0");
}

TEST(Placement, AStepThatFitsNowhereIsRefusedWithTheNumbers) {
  const auto refusal = [](const std::string& fields) {
    return refusal_of([&] {
      Scene(Nodes{.count = 2, .memory = 4096},
            R"({"path":"plot","needs":["remap"]},{"path":"remap",)" + fields + "}");
    });
  };
  EXPECT_EQ(refusal(R"("memory_mib":307200)"),
            "step 'remap' (needed by 'plot') can never start: it needs 300 GiB of memory on one "
            "node, and no node has more than 4 GiB of memory | lower its minimum of memory, or "
            "request larger nodes");
  using testing::HasSubstr;
  EXPECT_THAT(refusal(R"("ntasks":9)"), HasSubstr("needs 9 cores, and the allocation has 8 cores"));
  EXPECT_THAT(refusal(R"("gpus":1)"), HasSubstr("needs 1 GPU on one node"));
  EXPECT_THAT(refusal(R"("pool":{"workers":9})"), HasSubstr("lower its minimum of workers"));
  EXPECT_THAT(refusal(R"("pool":{"workers":6,"engine":"embedded"})"), HasSubstr("dask engine"));
  EXPECT_EQ(refusal(R"("ntasks":9,"finished":{})"), "accepted");
}

Plan sharing(const std::string& steps) {
  return plan_of(steps, R"({"shared":[{"key":"s","memory_mib":3000}]})");
}

TEST(SharedInput, IsBookedOnceANodeAndDroppedAfterItsLastStep) {
  Scene scene(Nodes{}, sharing(R"({"path":"a","shared":["s"],"memory_mib":500},
      {"path":"b","shared":["s"],"memory_mib":500},{"path":"c","shared":["s"],"needs":["a","b"]})"));
  EXPECT_EQ(scene.at(0), "a n0:0; b n0:1");
  EXPECT_EQ(scene.finish("a"), "");
  EXPECT_EQ(scene.finish("b"), "c n0:0");
  EXPECT_EQ(scene.finish("c"), "drop s n0");
}

TEST(SharedInput, GivesWayWhileIdleToAStepThatNeedsItsMemory) {
  Scene scene(Nodes{}, sharing(R"({"path":"a","shared":["s"]},
      {"path":"large","memory_mib":2000,"needs":["a"]},{"path":"c","shared":["s"],"needs":["large"]})"));
  EXPECT_EQ(scene.at(0), "a n0:0");
  EXPECT_EQ(scene.finish("a"), "drop s n0; large n0:0");
  EXPECT_EQ(scene.finish("large"), "c n0:0");
}

}  // namespace
}  // namespace watchbill
