#include "resident/watched_trees.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "resident/core_claims.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr MiB node = 1000;

WatchedTree declared(MiB limit, MiB taken) {
  return {.memory = limit, .declared = true, .taken = taken * 1024};
}
WatchedTree undeclared(MiB share, MiB taken) { return {.memory = share, .taken = taken * 1024}; }

std::vector<std::size_t> condemned(const std::vector<WatchedTree>& list,
                                   bool machine_is_short = false) {
  WatchedTrees watched_trees;
  // Ids start at 1, as in a run, where 0 stands for none.
  for (const WatchedTree& watched_tree : list)
    watched_trees.emplace(static_cast<ProcessId>(watched_trees.size() + 1), watched_tree);
  std::vector<std::size_t> positions;
  for (const auto& sentence : judge(watched_trees, node, machine_is_short)) {
    positions.push_back(index(sentence.process) - 1);
  }
  return positions;
}

TEST(WatchedTrees, ADeclaredLimitHoldsOnAnEmptyNode) {
  EXPECT_THAT(condemned({declared(100, 100), declared(100, 101)}), ElementsAre(1));
}

TEST(WatchedTrees, AWidePieceHasTheLimitOnItsStatusBlock) {
  StatusBlock status_block{};
  WatchedTree worker = declared(100, 250);
  worker.status_block = &status_block;
  status_block.memory = 300;
  EXPECT_THAT(condemned({worker}), IsEmpty());
  status_block.memory = 0;
  EXPECT_THAT(condemned({worker}), ElementsAre(0));
}

TEST(WatchedTrees, ADriverMayUseWhatItsWorkersLeaveOfTheTotal) {
  WatchedTree driver = declared(100, 240);
  driver.total = 300;
  WatchedTree worker = declared(100, 60);
  worker.driver = ProcessId{1};
  EXPECT_THAT(condemned({driver, worker}), IsEmpty());
  EXPECT_THAT(condemned({driver, worker, worker}), ElementsAre(0));
}

TEST(WatchedTrees, TheUndeclaredAreLeftAloneWhileThereIsRoom) {
  EXPECT_THAT(condemned({undeclared(100, 800)}), IsEmpty());
  EXPECT_THAT(condemned({undeclared(100, 800)}, true), ElementsAre(0));
}

TEST(WatchedTrees, AFullNodeCostsOnlyTheOneFurthestOverItsShare) {
  EXPECT_THAT(condemned({undeclared(400, 450), undeclared(100, 250), declared(300, 290)}),
              ElementsAre(1));
}

TEST(WatchedTrees, NoSecondIsKilledWhileTheFirstIsStillDying) {
  WatchedTree dying = undeclared(100, 600);
  dying.cause = "memory";
  EXPECT_THAT(condemned({dying, undeclared(100, 390)}), IsEmpty());
}

TEST(CoreClaims, ASecondPoolStartsOnOtherCores) {
  const int base = getpid() * 10;  // CPUs that no real pool claims
  const std::vector<Core> machine{{{base}}, {{base + 1}}, {{base + 2}}};
  auto first = machine;
  auto second = machine;
  auto claims = claim_cores(first, 2);
  EXPECT_EQ(first.front().cpus.front(), base);
  EXPECT_EQ(claim_cores(second, 2).size(), 1);
  EXPECT_EQ(second.front().cpus.front(), base + 2);
  claims.clear();
  EXPECT_EQ(claim_cores(second, 3).size(), 3);
}

}  // namespace
}  // namespace watchbill
