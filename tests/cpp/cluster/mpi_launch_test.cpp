#include "cluster/mpi_launch.hpp"

#include <gmock/gmock.h>

#include "base/refusal.hpp"
#include "cluster/surroundings.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;
using testing::StartsWith;
using Ranks = std::vector<RankPlace>;

const Hardware hardware{.cores = {{{10}}, {{11}}, {{12}}, {{13}}}, .gpus = {{"4", "5", "6"}}};
const std::vector<BookedNode> booked{{"a", &hardware, 2, {0, 1, 2, 3}, {0}},
                                     {"b", &hardware, 1, {1, 3}, {1, 2}}};
const MpiRequest whole{.args = {"model", ":", "-n"}, .tasks = 3, .cores_per_task = 2, .gpus = 3};

TEST(Ranks, DivideTheirNodesCoresAndGpus) {
  const auto nodes = place_ranks(whole, booked);
  EXPECT_EQ(nodes.at(0).ranks, (Ranks{{{10, 11}, {0}}, {{12, 13}, {0}}}));
  EXPECT_EQ(nodes.at(1).ranks, (Ranks{{{11, 13}, {1, 2}}}));
}

TEST(Ranks, MayCutTheBookingAnotherWayButNotExceedIt) {
  EXPECT_EQ(place_ranks({.args = {"x"}}, booked).size(), 1);
  EXPECT_EQ(place_ranks({.args = {"x"}, .tasks = 6}, booked).at(1).ranks,
            (Ranks{{{11}, {}}, {{13}, {}}}));
  EXPECT_THROW(place_ranks({.args = {"x"}, .tasks = 7}, booked), Refusal);
  EXPECT_THROW(place_ranks({.args = {"x"}, .tasks = 2, .cores_per_task = 3}, booked), Refusal);
  EXPECT_THROW(place_ranks({.args = {"x"}, .tasks = 3, .gpus = 4}, booked), Refusal);
}

TEST(UnevenLaunches, AreSpeltForEachLauncher) {
  const auto line = [](Launcher::Kind kind) {
    const RankTable table{"id", false, place_ranks(whole, booked)};
    return shell_words(mpi_launch(Launcher{kind, {"go"}, {22, 5}}, "wrap", table, whole).argv);
  };
  EXPECT_THAT(line(Launcher::Kind::pals),
              StartsWith("go --no-transfer --cpu-bind none -n 3 --ppn 1 --hosts a,a,b wrap "));
  EXPECT_THAT(line(Launcher::Kind::hydra),
              StartsWith("go -n 3 -bind-to none -hosts a:2,b:1 wrap "));
}

TEST(Launches, TurnOffMpichsGpuSupportOnlyIfTheyHaveNoGpus) {
  const auto environment = [](const MpiRequest& request) {
    const RankTable table{"id", true, place_ranks(request, booked)};
    return mpi_launch(std::nullopt, "wrap", table, request).environment;
  };
  EXPECT_EQ(environment({.args = {"x"}}).at("MPIR_CVAR_ENABLE_GPU"), "0");
  EXPECT_FALSE(environment(whole).contains("MPICH_GPU_SUPPORT_ENABLED"));
}

class Wrapper : public Surroundings {
 protected:
  OwnRank own(const EnvironmentEdits& launcher_says, bool one_host = false) {
    set(launcher_says);
    return find_own_rank(rank_arguments({"id", one_host, place_ranks(whole, booked)}, whole.args));
  }
};

TEST_F(Wrapper, FindsItsRowByNodeHoweverTheLauncherNumberedRanks) {
  const auto rank = own({{"SLURMD_NODENAME", "b"}, {"SLURM_LOCALID", "0"}, {"SLURM_PROCID", "0"}});
  EXPECT_THAT(rank.cpus, ElementsAre(11, 13));
  EXPECT_EQ(rank.environment.at("CUDA_VISIBLE_DEVICES"), "5,6");
  EXPECT_EQ(rank.environment.at(rank_marker), "id/b");
  EXPECT_EQ(rank.program, whole.args);
}

TEST_F(Wrapper, FindsItsRowByRankOnPretendNodes) {
  EXPECT_EQ(own({{"PALS_RANKID", "2"}}, true).environment.at(rank_marker), "id/b");
}

TEST_F(Wrapper, StopsARankThatWasPutWhereNothingIsBooked) {
  EXPECT_THROW(own({{"SLURMD_NODENAME", "b"}, {"SLURM_LOCALID", "1"}}), std::runtime_error);
}

}  // namespace
}  // namespace watchbill
