#include <gmock/gmock.h>

#include "plan/plans.hpp"
#include "plan/profile.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

// "a>b" blocks, and "a~b" only orders.
std::vector<std::string> edges_of(const std::string& steps, const std::string& rest = "{}") {
  const Plan plan = plan_of(steps, rest);
  const Graph graph = graph_of(plan);
  std::vector<std::string> edges;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    for (const Edge edge : graph.after[i]) {
      edges.push_back(plan.steps[i].path + (edge.blocks ? ">" : "~") + plan.step(edge.step).path);
    }
  }
  return edges;
}

std::string refusal(const std::string& steps) {
  return refusal_of([&] { graph_of(plan_of(steps)); });
}

TEST(Graph, JoinsStepsByDeclarationAndByFileOnce) {
  EXPECT_THAT(edges_of(R"({"path":"a","outputs":["/w/mesh","/w/maps"]},
                          {"path":"b","inputs":["/w/mesh","/data/x"],"needs":["a"]},
                          {"path":"c","inputs":["/w/maps/sst.png"],"follows":["b"]})"),
              ElementsAre("a>b", "a>c", "b~c"));
}

TEST(Graph, ReadingAFollowedStepsFileDoesNotMakeItRequired) {
  EXPECT_THAT(edges_of(R"({"path":"a","outputs":["/w/x"]},
                          {"path":"b","inputs":["/w/x"],"follows":["a"]})"),
              ElementsAre("a~b"));
}

TEST(Graph, KeepsSuiteOrderWhereItCan) {
  EXPECT_THAT(graph_of(plan_of(R"({"path":"a","needs":["b"]},{"path":"b"},{"path":"c"})")).order,
              ElementsAre(StepId{1}, StepId{0}, StepId{2}));
}

TEST(Graph, PrintsACycleWholeAndNothingElse) {
  EXPECT_THAT(refusal(R"({"path":"later","needs":["a"]},
                         {"path":"a","inputs":["/w/x"]},{"path":"b","needs":["a"]},
                         {"path":"c","needs":["b"],"outputs":["/w/x"]})"),
              StartsWith("these steps wait for each other in a cycle:\n"
                         "  'a' waits for 'c', which makes /w/x\n"
                         "  'c' waits for 'b'\n"
                         "  'b' waits for 'a' | "));
}

TEST(Graph, RefusesWhatCouldNotRunByName) {
  EXPECT_THAT(refusal(R"({"path":"a","inputs":["/w/x"],"outputs":["/w/x"]})"),
              StartsWith("step 'a' reads /w/x, which does not exist and which no step makes"));
  EXPECT_THAT(refusal(R"({"path":"a","outputs":["/w/x"]},{"path":"b","outputs":["/w/x"]})"),
              StartsWith("steps 'a' and 'b' both make /w/x"));
  EXPECT_THAT(refusal(R"({"path":"a","needs":["z"]})"),
              StartsWith("step 'a' depends on 'z', which is not in the suite"));
}

TEST(Graph, ARerunSpreadsAlongDependenciesButNotAlongOrderOrToCachedSteps) {
  const Graph graph = graph_of(plan_of(R"({"path":"a","rerun_reason":"its source changed"},
      {"path":"b","needs":["a"],"finished":{}},{"path":"c","follows":["b"],"finished":{}},
      {"path":"d","after":["a"],"finished":{},"inputs":["/gone"]},
      {"path":"e","needs":["a"],"finished":{"cached":true}})"));
  EXPECT_THAT(graph.finished, ElementsAre(false, false, false, true, true));
  EXPECT_THAT(graph.rerun_reason,
              ElementsAre("its source changed", "'a', which it depends on, is to run",
                          "'b', which it depends on, is to run", "", ""));
}

TEST(Graph, AnAloneStepKeepsItsPlaceInItsTask) {
  EXPECT_THAT(edges_of(R"({"path":"a"},{"path":"b"},{"path":"x","alone":true},{"path":"c"},
                          {"path":"d"},{"path":"other"})",
                       R"({"tasks":[{"path":"t","steps":["a","b","x","c","d"]}]})"),
              ElementsAre("a>x", "b>x", "x>c", "x>d"));
}

TEST(Graph, TasksThatOrderAloneStepsDifferentlyMakeNoCycle) {
  EXPECT_THAT(edges_of(R"({"path":"a","alone":true},{"path":"b","alone":true})",
                       R"({"tasks":[{"path":"t","steps":["a","b"]},
                                    {"path":"u","steps":["b","a"]}]})"),
              ElementsAre("a>b"));
}

TEST(Profile, OfAForkAndJoin) {
  const Plan plan = plan_of(R"({"path":"fork"},{"path":"short","needs":["fork"],"cpus_per_task":4},
      {"path":"long","needs":["fork"]},{"path":"join","needs":["short","long"]})");
  const Profile profile(plan, graph_of(plan), {10, 3, 4, 5});
  EXPECT_THAT(profile.critical_path, ElementsAre(StepId{0}, StepId{2}, StepId{3}));
  EXPECT_EQ(profile.critical_seconds, 19);
  EXPECT_EQ(profile.work, 31);
  EXPECT_EQ(profile.peak_steps, 2);
  EXPECT_EQ(profile.peak_cores, 5);
  EXPECT_EQ(profile.floor(2), 10 + 16 / 2 + 5);
  EXPECT_EQ(profile.floor(64), 19);
}

}  // namespace
}  // namespace watchbill
