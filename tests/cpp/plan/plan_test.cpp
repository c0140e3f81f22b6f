#include <gmock/gmock.h>

#include "plan/plans.hpp"
#include "plan/trace.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Plan, AStepNeedsOnlyItsPath) {
  const Step step = plan_of(R"({"path":"ocean/mesh"})").steps.at(0);
  EXPECT_EQ(step.name, "mesh");
  EXPECT_EQ(step.request.target_cores(), 1);
  EXPECT_FALSE(step.request.memory);
  EXPECT_FALSE(step.request.may_span_nodes);
}

TEST(Plan, AMissingMinimumEqualsItsTarget) {
  const Request request =
      plan_of(R"({"path":"a","ntasks":8,"memory_mib":100,"gpus":4,"min_gpus":2})").steps[0].request;
  EXPECT_EQ(request.tasks, (Range{8, 8}));
  EXPECT_EQ(request.memory, (Range<MiB>{100, 100}));
  EXPECT_EQ(request.gpus, (Range{2, 4}));
  EXPECT_TRUE(request.may_span_nodes);
}

TEST(Plan, AWrongFieldIsRefusedByStepAndName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("ntasks":0)", "'ntasks' must be a whole number from 1 to 10000000, but is 0"},
      {R"("ntasks":1.5)", "'ntasks' must be a whole number from 1 to 10000000, but is 1.5"},
      {R"("gpus":1e30)", "'gpus' must be a whole number"},
      {R"("memory_mib":"4GiB")", "'memory_mib' must be a whole number"},
      {R"("ntasks":2,"min_tasks":4)", "'min_tasks' is 4, more than 'ntasks', 2"},
      {R"("estimate":-1)", "'estimate' must be a number from 0"},
      {R"("inputs":"x")", "'inputs' must be a list"},
      {R"("needs":[1])", "'needs' must hold only text"},
      {R"("alone":1)", "'alone' must be true or false"},
      {R"("finished":true)", "'finished' must be a verdict"},
      {R"("shared":["x"])", "there is no shared input 'x'"},
      {R"("pool":{"engine":"ray"})", R"('engine' must be "embedded" or "dask", but is "ray")"},
      {R"("pool":{"pieces_per_worker":65})",
       "'pieces_per_worker' must be a whole number from 1 to 64"},
      {R"("pool":{},"ntasks":2)", "it asks for both MPI tasks and workers"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(refusal_of([&] { plan_of(R"({"path":"a",)" + entry.first + "}"); }),
                StartsWith("step 'a': " + entry.second));
  }
}

TEST(Plan, IsRefusedIfItsPartsDoNotAgree) {
  EXPECT_THAT(refusal_of([] { read_plan({{"version", 2}}); }), HasSubstr("must be 1, but is 2"));
  const auto deep = std::string(100, '[') + std::string(100, ']');
  EXPECT_THAT(refusal_of([&] { plan_of(R"({"path":"a","payload":)" + deep + "}"); }),
              HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(refusal_of([] { plan_of(R"({"path":"a"},{"path":"a"})"); }),
              HasSubstr("two steps have the path 'a'"));
  EXPECT_THAT(refusal_of([] { plan_of("", R"({"tasks":[{"path":"t","steps":["a"]}]})"); }),
              HasSubstr("'t' has the step 'a', which the plan lacks"));
}

Plan trace_of(const std::string& specified, const std::string& executed = "") {
  return read_trace(R"({"name":"w","workflow":{"execution":{"machines":[{"id":1}],"tasks":[)" +
                        executed + R"(]},"specification":{"files":[{"id":"f"}],"tasks":[)" +
                        specified + "]}}}",
                    "t.json");
}

TEST(Trace, GivesEdgesFromEitherEndWithTimesCoresAndMemory) {
  const Plan plan = trace_of(
      R"({"id":"a","children":["b"]},{"id":"b"},{"id":"c","parents":["b"],"extra":{"id":"x"}})",
      R"({"id":"b","runtimeInSeconds":2.5,"coreCount":1.5,"memoryInBytes":1048577,
          "command":{"program":"p","arguments":[{"id":"y"}]}})");
  EXPECT_EQ(plan.suite, "w");
  ASSERT_EQ(plan.steps.size(), 3);
  EXPECT_THAT(plan.steps[1].needs, ElementsAre("a"));
  EXPECT_THAT(plan.steps[2].needs, ElementsAre("b"));
  EXPECT_EQ(plan.steps[1].estimate, 2.5);
  EXPECT_EQ(plan.steps[1].request.target_cores(), 2);
  EXPECT_EQ(plan.steps[1].request.memory->target, 2);
  EXPECT_FALSE(plan.steps[0].estimate);
}

TEST(Trace, IsRefusedWithTheCause) {
  const auto refusal = [](const std::string& specified, const std::string& executed = "") {
    return refusal_of([&] { trace_of(specified, executed); });
  };
  EXPECT_THAT(refusal(""), HasSubstr("t.json: it has no tasks"));
  EXPECT_THAT(refusal("{"), HasSubstr("t.json: it is not JSON: parse error at line 1"));
  EXPECT_THAT(refusal(R"({"id":"a"},7)"), HasSubstr("each task must be an object"));
  EXPECT_THAT(refusal(R"({"id":"a"},{"id":"a"})"), HasSubstr("two tasks have the id 'a'"));
  EXPECT_THAT(refusal(R"({"id":"a","parents":["z"]})"), HasSubstr("names a task 'z'"));
  EXPECT_THAT(refusal(R"({"id":"a"})", R"({"id":"a","runtimeInSeconds":"3"})"),
              HasSubstr("task 'a' of t.json: 'runtimeInSeconds' must be a number"));
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("nested more than 64 deep"));
}

}  // namespace
}  // namespace watchbill
