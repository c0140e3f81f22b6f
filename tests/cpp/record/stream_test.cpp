#include <gmock/gmock.h>

#include "base/refusal.hpp"
#include "record/recording.hpp"

namespace watchbill {
namespace {

using Stream = Recording;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(Stream, ReadsWhereverItIsCut) {
  add_task("t", {"a", "b"});
  begin();
  run("a");
  run("b");
  recorder->finish({});
  const auto whole = file("suite_events.jsonl");
  std::int64_t passed = 0;
  for (auto size = whole.find('\n'); size <= whole.size(); ++size) {
    write_atomically(stream(), whole.substr(0, size));
    const auto state = read();
    EXPECT_GE(state.count(Stage::pass), std::exchange(passed, state.count(Stage::pass)));
    EXPECT_EQ(state.ending, size + 1 < whole.size() ? Ending::killed : Ending::finished);
  }
  EXPECT_EQ(passed, 2);
}

TEST_F(Stream, ShowsTheLastRunAfterACutLineAndKnowsDurationsFromAll) {
  add_task("t", {"a", "b", "failing", "estimated"});
  plan.steps[3].estimate = 9;
  begin();
  run("a", {{"execution", "pass"}}, 3);
  run("b", {{"execution", "pass"}}, 4);
  run("estimated");
  start("failing");
  std::filesystem::resize_file(stream(), std::filesystem::file_size(stream()) - 20);
  begin();
  run("b", {{"execution", "pass"}}, 5);
  run("failing", {{"execution", "fail"}});

  const auto state = read();
  EXPECT_EQ(state.steps[0].stage, Stage::pending);
  EXPECT_EQ(state.steps[1].stage, Stage::pass);
  EXPECT_THAT(expected_durations(plan), ElementsAre(3, 5, std::nullopt, 9));
}

TEST_F(Stream, OfAnotherVersionIsRefused) {
  write_atomically(stream(), R"({"event": "run_started", "seconds": 0, "version": 2})");
  EXPECT_THAT([&] { std::ignore = read(); }, testing::ThrowsMessage<Refusal>(HasSubstr("version")));
}

TEST_F(Stream, KeepsGoingPastMalformedEvents) {
  add_task("t", {"a"});
  begin();
  for (const auto* kind : {"step_started", "lease_opened", "worker_started", "worker_lost",
                           "pieces", "memory", "node_lost", "unheard_of"}) {
    recorder->record(events::read({{"event", kind}, {"step", "nobody"}, {"node", 7}}));
    recorder->record(events::read(
        {{"event", kind}, {"step", "a"}, {"node", 7}, {"nodes", 3}, {"spans", {1, 2}}}));
  }
  run("a");
  EXPECT_TRUE(recorder->finish({}));
  EXPECT_TRUE(read(Spans::keep).passed());
}

TEST_F(Stream, LosesOnlyTheDamagedFieldsOfALine) {
  add_task("t", {"a"});
  begin();
  start("a");
  write_atomically(stream(), file("suite_events.jsonl") +
                                 R"({"event":"step_finished","seconds":9,"step":"a","pid":"?",)"
                                 R"("status":"failed","verdict":{"error":"boom","memory":[]}})");
  EXPECT_EQ(read().steps[0].stage, Stage::fail);
  EXPECT_EQ(read().steps[0].error, "boom");
}

TEST_F(Stream, SkipsSpansWithoutLosingTheCountsBesideThem) {
  add_task("t", {R"(a,"spans":)"});
  const auto& step = plan.steps[0].path;
  begin();
  start(step);
  recorder->record(events::LeaseOpened{.step = step});
  recorder->record(
      events::Pieces{.step = step, .submitted = 9, .done = 5, .spans = {{1, 0.0, 1.0, 5, "f"}}});
  EXPECT_EQ(read(Spans::skip).steps[0].lease->submitted, 9);
  EXPECT_EQ(read(Spans::keep).steps[0].lease->spans.size(), 1);
}

TEST_F(Stream, StoresOnlyTheReasonsThatChanged) {
  add_task("t", {"a", "b"});
  begin();
  recorder->record(events::Waiting{.reasons = {{"a", "no cores"}, {"b", "no memory"}}});
  recorder->record(events::Waiting{.reasons = {{"a", "no GPU"}, {"b", "no memory"}}});
  EXPECT_THAT(file("suite_events.jsonl"), testing::EndsWith("\"reasons\":{\"a\":\"no GPU\"}}\n"));
  EXPECT_EQ(read().steps[1].waiting, "no memory");
}

TEST_F(Stream, OnAFullDiskIsTroubleAndNotACrash) {
  add_task("t", {"a"});
  std::filesystem::create_symlink("/dev/full", stream());
  begin();
  run("a");
  EXPECT_THAT(recorder->trouble(), HasSubstr("suite_events.jsonl: No space left"));
}

}  // namespace
}  // namespace watchbill
