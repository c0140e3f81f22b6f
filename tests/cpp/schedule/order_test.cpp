#include <gtest/gtest.h>

#include "schedule/scene.hpp"

namespace watchbill {
namespace {

TEST(Order, TheLongestPathGoesFirst) {
  const std::string steps = R"({"path":"long","estimate":10},{"path":"short","estimate":1},
                               {"path":"tail","estimate":20,"needs":["short"]})";
  EXPECT_EQ(Scene(Nodes{.cores = 1}, steps).at(0), "short n0:0");
  EXPECT_EQ(Scene(Nodes{.cores = 1}, steps, {.ordering = Policy::Ordering::first_come}).at(0),
            "long n0:0");
}

TEST(Order, EarlierDurationsCountAsEstimatesDo) {
  EXPECT_EQ(Scene(Nodes{.cores = 1}, R"({"path":"a"},{"path":"b"})", {.durations = {1, 5}}).at(0),
            "b n0:0");
}

TEST(Order, OnlyStepsThatCannotDelayAWideOneOvertakeIt) {
  Scene scene(Nodes{}, R"({"path":"first","estimate":100,"cpus_per_task":2},
      {"path":"wide","estimate":5,"cpus_per_task":3},{"path":"later","estimate":500,"needs":["first","wide"]},
      {"path":"beside","estimate":300},{"path":"long","estimate":200},{"path":"quick","estimate":50})");
  EXPECT_EQ(scene.at(0), "first n0:0,1; beside n0:2; quick n0:3");
  EXPECT_EQ(scene.finish("quick", 50), "");
  EXPECT_EQ(scene.why_waiting("long"), "the room is held for 'wide', which is more urgent");
  EXPECT_EQ(scene.finish("first", 100), "wide n0:0,1,3");
}

TEST(Order, WithoutDurationsAWideStepIsOvertakenOnlyWhileOlderStepsHoldItUp) {
  Scene scene(Nodes{.cores = 2},
              R"({"path":"gate"},{"path":"wide","cpus_per_task":2,"needs":["gate"]},
      {"path":"old"},{"path":"a"},{"path":"b"},{"path":"c"})");
  EXPECT_EQ(scene.at(0), "gate n0:0; old n0:1");
  EXPECT_EQ(scene.finish("gate"), "a n0:0");
  EXPECT_EQ(scene.finish("a"), "b n0:0");
  EXPECT_EQ(scene.finish("old"), "");
  EXPECT_EQ(scene.finish("b"), "wide n0:0,1");
}

TEST(Order, AStepWaitsForItsFullWidthOnlyIfItWouldEndSooner) {
  const auto steps = [](int blocker) {
    return fmt::format(R"({{"path":"first","cpus_per_task":3,"estimate":{}}},
        {{"path":"tail","needs":["first"],"estimate":1000}},
        {{"path":"mpi","ntasks":4,"min_tasks":1,"estimate":10}})",
                       blocker);
  };
  EXPECT_EQ(Scene(Nodes{}, steps(40)).at(0), "first n0:0,1,2; mpi n0:3");
  Scene scene(Nodes{}, steps(20));
  EXPECT_EQ(scene.at(0), "first n0:0,1,2");
  EXPECT_EQ(scene.why_waiting("mpi"), "it will end sooner by waiting for 4 cores");
  EXPECT_EQ(scene.at(60), "mpi n0:3");  // the other has overrun too far to be worth waiting for
}

TEST(Order, SerialRunsOneStepAtATimeInSuiteOrder) {
  Scene scene(Nodes{}, R"({"path":"a"},{"path":"b","needs":["a"]},{"path":"c","estimate":99})",
              {.ordering = Policy::Ordering::serial});
  EXPECT_EQ(scene.at(0), "a n0:0");
  EXPECT_EQ(scene.finish("a"), "b n0:0");
  EXPECT_EQ(scene.finish("b"), "c n0:0");
}

TEST(Order, AnAloneStepHasTheWholeAllocation) {
  Scene scene(Nodes{.count = 2},
              R"({"path":"a"},{"path":"x","alone":true},{"path":"b","needs":["a"]})");
  EXPECT_EQ(scene.at(0), "a n1:0");
  EXPECT_EQ(scene.why_waiting("x"), "it runs alone, after the 1 step now running");
  EXPECT_EQ(scene.finish("a"), "x n0:0");
  EXPECT_EQ(scene.why_waiting("b"), "'x' is running alone");
  EXPECT_EQ(scene.finish("x"), "b n1:0");
}

TEST(Order, AFinishedStepIsSkippedButKeepsItsNeighboursInOrder) {
  Scene scene(Nodes{}, R"({"path":"a"},{"path":"b","after":["a"],"finished":{}},
                          {"path":"c","after":["b"]})");
  EXPECT_EQ(scene.at(0), "a n0:0");
  EXPECT_EQ(scene.finish("a"), "c n0:0");
}

TEST(Failure, BlocksOnlyDescendants) {
  Scene scene(Nodes{.cores = 2},
              R"({"path":"a"},{"path":"b","needs":["a"]},{"path":"c","needs":["b"]},
                                    {"path":"gallery","follows":["c"]},{"path":"other"})");
  EXPECT_EQ(scene.at(0), "a n0:0; other n0:1");
  EXPECT_EQ(scene.fail("a"),
            "give up b: it depends on 'a', which failed; "
            "give up c: it depends on 'a', which failed; gallery n0:0");
}

TEST(Failure, ALostNodeIsNotUsedAgainAndWhatNoLongerFitsIsNamed) {
  Scene scene(Nodes{.count = 2}, R"({"path":"a"},{"path":"mpi","ntasks":8,"needs":["a"]},
                                    {"path":"b","follows":["a"]})");
  EXPECT_EQ(scene.at(0), "a n1:0");
  EXPECT_EQ(scene.tell(NodeLost{NodeId{1}}),
            "give up mpi: node n1 was lost: it needs 8 cores, and the allocation has 4 cores");
  EXPECT_EQ(scene.fail("a"), "b n0:0");
}

TEST(TimeLimit, NoStepStartsWhoseEstimateExceedsTheTimeLeft) {
  Scene scene(Nodes{}, R"({"path":"a","estimate":50},{"path":"b","estimate":50,"needs":["a"]},
                          {"path":"c","needs":["b"]},{"path":"d","needs":["a"]})",
              {.deadline = 100});
  EXPECT_EQ(scene.at(0), "a n0:0");
  EXPECT_EQ(scene.finish("a", 60),
            "give up b: its estimate is 50.0 s, and the job has 40.0 s left; "
            "give up c: it depends on 'b', which had no time left to run; d n0:0");
}

TEST(TimeLimit, StoppingStartsAndBlocksNothing) {
  Scene scene(Nodes{.cores = 1}, R"({"path":"a"},{"path":"b","needs":["a"]},{"path":"c"})");
  EXPECT_EQ(scene.at(0), "a n0:0");
  EXPECT_EQ(scene.tell(Stopping{}), "");
  EXPECT_EQ(scene.fail("a"), "");
  EXPECT_TRUE(scene.scheduler.done());
}

}  // namespace
}  // namespace watchbill
