#include "resident/wards.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "resident/core_claims.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr MiB node = 1000;

Ward declared(MiB limit, MiB taken) {
  return {.memory = limit, .declared = true, .taken = taken * 1024};
}
Ward undeclared(MiB share, MiB taken) { return {.memory = share, .taken = taken * 1024}; }

std::vector<std::size_t> condemned(const std::vector<Ward>& list, bool machine_is_short = false) {
  Wards wards;
  // Ids start at 1, as in a run, where 0 stands for none.
  for (const Ward& ward : list) wards.emplace(static_cast<ProcessId>(wards.size() + 1), ward);
  std::vector<std::size_t> positions;
  for (const auto& sentence : judge(wards, node, machine_is_short)) {
    positions.push_back(index(sentence.process) - 1);
  }
  return positions;
}

TEST(Wards, ADeclaredLimitHoldsOnAnEmptyNode) {
  EXPECT_THAT(condemned({declared(100, 100), declared(100, 101)}), ElementsAre(1));
}

TEST(Wards, AWidePieceHasTheLimitOnItsBoard) {
  Board board{};
  Ward worker = declared(100, 250);
  worker.board = &board;
  board.memory = 300;
  EXPECT_THAT(condemned({worker}), IsEmpty());
  board.memory = 0;
  EXPECT_THAT(condemned({worker}), ElementsAre(0));
}

TEST(Wards, TheUndeclaredAreLeftAloneWhileThereIsRoom) {
  EXPECT_THAT(condemned({undeclared(100, 800)}), IsEmpty());
  EXPECT_THAT(condemned({undeclared(100, 800)}, true), ElementsAre(0));
}

TEST(Wards, AFullNodeCostsOnlyTheOneFurthestOverItsShare) {
  EXPECT_THAT(condemned({undeclared(400, 450), undeclared(100, 250), declared(300, 290)}),
              ElementsAre(1));
}

TEST(Wards, NoSecondIsKilledWhileTheFirstIsStillDying) {
  Ward dying = undeclared(100, 600);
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
