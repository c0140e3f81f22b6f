#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "record/text.hpp"
#include "report/findings.hpp"
#include "report/timeline.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Steps a, b and c on one node of four cores; c waits for the other two.
struct Scene {
  explicit Scene(int target_cores = 1) {
    auto opening = R"({"nodes": [{"name": "n", "cores": 4}],
        "steps": [{"path": "a"}, {"path": "b"}, {"path": "c", "before": [0, 1]}]})"_json;
    opening["steps"][1]["target_cores"] = target_cores;
    run.apply(0, opening.get<events::RunStarted>());
  }
  void ran(const char* step, Seconds from, Seconds to) {
    run.apply(from, events::StepStarted{
                        .step = step, .cores = 1, .shares = {{.node = "n", .cores = {0}}}});
    if (to > from) run.apply(to, events::StepFinished{.step = step, .status = "succeeded"});
  }
  std::string first_finding() {
    ran("a", 0, 30);
    ran("b", 30, 112);
    ran("c", 112, 130);
    run.apply(130, events::RunFinished{});
    return findings(run, critical_path(run)).front().text;
  }
  RunState run{Spans::keep};
};

TEST(Findings, BoundWhatMoreNodesCanGive) {
  Scene scene;
  EXPECT_EQ(scene.first_finding(),
            "b is 82% of the critical path, and more nodes can give at most 1.3x.");
  EXPECT_THAT(critical_path(scene.run).steps, ElementsAre(1, 2));
  EXPECT_DOUBLE_EQ(scene.run.core_use(), 0.25);
}

TEST(Findings, ClaimNoBoundWhenAStepRanNarrow) {
  EXPECT_THAT(Scene(8).first_finding(),
              HasSubstr("may shorten that path: b ran on less than it asked"));
}

TEST(Usage, CountsACoreOnceWhenDriverAndWorkerShareIt) {
  Scene scene;
  scene.ran("a", 0, 0);
  for (const int core : {0, 1}) {
    scene.run.apply(
        1, events::WorkerStarted{.step = "a", .worker = core, .node = "n", .cores = {core}});
  }
  EXPECT_EQ(scene.run.usage.back().cores, 2);
  scene.run.apply(2, events::LeaseClosed{.step = "a"});
  EXPECT_EQ(scene.run.usage.back().cores, 1);
}

TEST(Timeline, JoinsSpansToALimitAndLosesNoPiece) {
  Scene scene;
  scene.ran("a", 0, 0);
  scene.run.apply(0, events::WorkerStarted{.step = "a", .worker = 1, .node = "n"});
  std::vector<Span> spans;
  spans.reserve(1000);
  for (double piece = 0; piece < 1000; ++piece) spans.push_back({1, piece, piece + 0.9, 3, "f"});
  scene.run.apply(1000, events::Pieces{.step = "a", .spans = spans});
  const auto joined = spans_by_booking(scene.run, 100).back();
  EXPECT_THAT(joined.size(), testing::AllOf(testing::Ge(25), testing::Le(100)));
  std::int64_t pieces = 0;
  for (const auto& span : joined) pieces += span.count;
  EXPECT_EQ(pieces, 3000);
}

TEST(Timeline, ThinsUsageAndKeepsItsPeak) {
  RunState run;
  for (int at = 1; at <= 1000; ++at) run.usage.push_back({at * 1.0, at == 333 ? 99 : at % 7});
  run.now = 1000;
  const auto thinned = thinned_usage(run, 50);
  EXPECT_LE(thinned.size(), 50);
  EXPECT_EQ(std::ranges::max(thinned, {}, &Usage::cores).cores, 99);
}

TEST(Text, IsHarmlessAndFitsWhateverItsBytes) {
  EXPECT_EQ(harmless("a\x1b[2J\xff\u009b\u00e9\n"), "a\\x1b[2J\\xff\\x9b\u00e9\\n");
  EXPECT_TRUE(rc::check([](const std::string& bytes, std::uint8_t width) {
    const auto shown = clipped(harmless(bytes), width);
    RC_ASSERT(columns_of(shown) <= std::size_t{width});
    RC_ASSERT(std::ranges::none_of(shown, [](unsigned char byte) { return byte < 32; }));
    RC_ASSERT(Json::parse(Json(shown).dump()) == shown);  // throws unless it is UTF-8
  }));
}

}  // namespace
}  // namespace watchbill
