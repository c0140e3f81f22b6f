#include <gmock/gmock.h>

#include <csignal>

#include "record/outcomes.hpp"
#include "record/recording.hpp"

namespace watchbill {
namespace {

using Results = Recording;
using Serial = Recording;
using testing::HasSubstr;
using testing::Not;

Json differing(const Json& norm) {
  return {{"execution", "pass"},
          {"baseline", "fail"},
          {"baseline_diffs", {{"ssh", {{"l1", norm}, {"l2", norm}, {"linf", norm}}}}}};
}

TEST_F(Results, AreThereBeforeTheFirstTaskAndAfterEach) {
  add_task("one", {"a"});
  add_task("two", {"b", "c"});
  begin();
  EXPECT_EQ(results()["summary"], R"({"total":2,"passed":0,"failed":0,"pending":2})"_json);
  run("a");
  EXPECT_EQ(results()["tasks"][0], R"({"path":"one","status":"pass","execution":"pass",
      "baseline":null,"elapsed_seconds":1.0,"steps_to_run":["a"],"log":"logs/one.log",
      "baseline_diffs":{}})"_json);
  EXPECT_EQ(results()["complete"], false);

  run("b", {{"execution", "fail"}, {"error", "boom"}});
  recorder->record(events::StepBlocked{"c", "blocked", "b failed"});
  EXPECT_FALSE(recorder->finish({}));
  EXPECT_EQ(results()["summary"], R"({"total":2,"passed":1,"failed":1,"pending":0})"_json);
  EXPECT_EQ(results()["steps"][1]["error"], "boom");
  EXPECT_EQ(results()["steps"][2]["status"], "blocked");
  EXPECT_EQ(results()["complete"], true);
}

TEST_F(Results, KeepTheWorstNormEvenIfItIsNotFinite) {
  add_task("t", {"a", "b", "c"});
  begin();
  run("a", differing(2.0));
  run("b", differing("NaN"));
  run("c", differing(5.0));
  EXPECT_FALSE(recorder->finish({}));
  EXPECT_EQ(results()["tasks"][0]["baseline_diffs"]["ssh"]["linf"], "NaN");
  EXPECT_EQ(results()["tasks"][0]["execution"], "pass");
  EXPECT_EQ(file("logs/t.log"), "POLARIS TASK: PASS\nPOLARIS BASELINE: FAIL\n");
  EXPECT_THAT(file("suite_output_for_pr.md"),
              HasSubstr("- Differ from the baseline:\n  - `t`\n    - `ssh`: l1=NaN"));
}

TEST_F(Results, OfAnInterruptedRunLeaveItsTasksPending) {
  add_task("t", {"a", "b"});
  begin();
  start("a");
  EXPECT_FALSE(recorder->finish(SIGTERM));
  EXPECT_EQ(results()["complete"], false);
  EXPECT_EQ(results()["tasks"][0]["status"], "pending");
  EXPECT_EQ(results()["steps"][0]["status"], "interrupted");
  EXPECT_EQ(results()["steps"][1]["status"], "pending");
}

TEST_F(Results, OfALargeSuiteAreHeldBackButEndWhole) {
  constexpr int tasks = 2000;
  for (int task = 0; task < tasks; ++task) {
    add_task("t" + std::to_string(task), {"s" + std::to_string(task)});
  }
  begin(Voice::parallel, true);
  int rewrites = 0;
  std::uintmax_t size = 0;
  for (const auto& step : plan.steps) {
    run(step.path);
    const auto now = std::filesystem::file_size(plan.work_dir / "suite_results.json");
    rewrites += std::exchange(size, now) == now ? 0 : 1;
  }
  EXPECT_TRUE(recorder->finish({}));
  EXPECT_LT(rewrites, tasks / 10);
  EXPECT_EQ(results()["summary"]["passed"], tasks);
}

TEST_F(Results, AResumedTaskLogKeepsItsOutputAndOnlyTheNewVerdict) {
  add_task("t", {"a"});
  std::filesystem::create_directory(plan.work_dir / "logs");
  write_atomically(plan.tasks[0].log, "output\nPOLARIS TASK: FAIL\nPOLARIS BASELINE: FAIL\n");
  begin();
  run("a");
  EXPECT_EQ(file("logs/t.log"), "output\nPOLARIS TASK: PASS\n");
}

TEST_F(Serial, SpeaksTaskByTaskWhateverOrderEventsCameIn) {
  add_task("one", {"shared", "a"});
  add_task("two", {"shared", "cached", "b", "never"});
  begin(Voice::serial);
  recorder->record(events::StepSkipped{.step = "cached", .reason = "cached"});
  run("shared", {{"execution", "pass"}, {"memory", {{"peak_mib", 2048}, {"held_mib", 80}}}}, 61);
  run("a", {{"execution", "pass"}, {"baseline", "pass"}});
  run("b", {{"execution", "fail"}, {"error", "boom"}});
  recorder->record(events::StepBlocked{.step = "never", .why = "blocked"});
  recorder->finish({});
  const auto text = printed();
  EXPECT_THAT(text, testing::StartsWith(R"(one
  * step: shared
          execution:        SUCCESS
          runtime:          0:01:01
          memory:           peak 2 GiB, held after 80 MiB
  * step: a
          execution:        SUCCESS
          baseline comp.:   PASS
          runtime:          0:00:01
  task execution:   SUCCESS
  baseline comp.:   PASS
  task runtime:     0:01:02
two
  * step: shared
          already completed
  * step: cached
          cached
  * step: b
          execution:        ERROR
)"));
  EXPECT_THAT(text, HasSubstr("  task execution:   ERROR\n  see: logs/two.log\n"));
  EXPECT_THAT(text, Not(HasSubstr("  | "))) << "b logged nothing of its own";
  EXPECT_THAT(text, HasSubstr("Task Runtimes:\n0:01:02 PASS one\n0:00:01 FAIL two\n"));
  EXPECT_THAT(text, testing::EndsWith("FAIL: 1 task failed, see above.\n"));
  EXPECT_THAT(file("logs/two.log"), testing::EndsWith("POLARIS TASK: FAIL\n"));
}

TEST_F(Serial, WhenQuietNamesStepsOnlyInTheLog) {
  add_task("t", {"a"});
  begin(Voice::serial, true);
  run("a");
  recorder->finish({});
  EXPECT_THAT(printed(), AllOf(Not(HasSubstr("* step")), HasSubstr("PASS: All passed")));
  EXPECT_THAT(file("logs/t.log"), HasSubstr("  * step: a\n"));
}

TEST(MemoryAdvice, FlagsOnlyWhatIsBadlyWrong) {
  const auto advice = [](std::optional<MiB> declared, MiB peak, const char* cause = "") {
    const auto found = memory_advice({.booked = declared.value_or(1000),
                                      .declared = declared,
                                      .peak = peak,
                                      .cause = cause,
                                      .verdict = {.executed = true}});
    return std::pair(found->flag, found->declare);
  };
  using testing::Pair;
  EXPECT_THAT(advice(2048, 1000), Pair("", 1280));
  EXPECT_THAT(advice(256, 20), Pair("", 256));
  EXPECT_THAT(advice(49152, 1000), Pair("too_high", 1280));
  EXPECT_THAT(advice(1024, 1000), Pair("too_low", 1280));
  EXPECT_THAT(advice(1024, 1024, "memory"), Pair("too_low", 2048));
  EXPECT_THAT(advice({}, 900), Pair("", 1280));
  EXPECT_THAT(advice({}, 3000), Pair("too_low", 4096));
}

TEST(MemoryAdvice, ForALeaseLetsEveryShareHoldItsLargestProcess) {
  const auto advice = memory_advice({.declared = 8192,
                                     .peak = 1100,
                                     .own_peak = 800,
                                     .verdict = {.executed = true},
                                     .lease = LeaseRecord{.target = 7, .worker_peak = 100}});
  EXPECT_EQ(advice->flag, "");
  EXPECT_GE(advice->declare / 8, 800);
}

}  // namespace
}  // namespace watchbill
