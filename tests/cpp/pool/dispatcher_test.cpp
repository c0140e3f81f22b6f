#include <gtest/gtest.h>

#include "pool/pacing.hpp"
#include "pool/scene.hpp"

namespace watchbill::pool {
namespace {

constexpr Seconds tenth_of_a_bundle = pacing::bundle * 0.099;
constexpr WorkerId first_worker{1};

TEST(Dispatcher, SendsUnmeasuredAndLongPiecesOnlyToIdleWorkers) {
  for (const auto& group : {make_group(), make_group(1.0)}) {
    Scene scene({"a", "a"});
    EXPECT_EQ(scene.submit(group, 5), (Lines{"w1 gets 1", "w2 gets 2"}));
    EXPECT_EQ(scene.answer(2, 2), Lines{"w2 gets 3"});
    EXPECT_EQ(scene.submit(make_group(1e-6)), Lines{});
  }
}

TEST(Dispatcher, BundlesShortPiecesAndKeepsOneBundleWaiting) {
  Scene scene({"a"});
  EXPECT_EQ(scene.submit(make_group(tenth_of_a_bundle), 99),
            (Lines{"w1 gets 1-10", "w1 gets 11-20"}));
  EXPECT_EQ(scene.answer(1, 1, 5), Lines{});
  EXPECT_EQ(scene.answer(1, 6, 5), Lines{"w1 gets 21-30"});
}

TEST(Dispatcher, SharesAFewShortPiecesEvenly) {
  Scene scene({"a", "b"});
  EXPECT_EQ(scene.submit(make_group(1e-6), 6), (Lines{"w1 gets 1-3", "w2 gets 4-6"}));
}

TEST(Dispatcher, BelievesASlowMeasurementAtOnceAndAQuickOneByDegrees) {
  const auto group = make_group(1e-6);
  Dispatcher::measured(*group, {group->id, 1, 8});
  EXPECT_EQ(group->pace, 8);
  Dispatcher::measured(*group, {group->id, 1, 0});
  EXPECT_EQ(group->pace, 4);
}

TEST(Dispatcher, MovesWhatAStalledWorkerHandsBack) {
  Scene scene({"a"});
  scene.submit(make_group(1e-6), 6);
  scene.dispatcher.handed_back(first_worker, 2, false);
  EXPECT_EQ(scene.orders(), Lines{});
  EXPECT_EQ(scene.answer(1, 1, 2), Lines{"w1 resumes with 3-6"});
  scene.join("a");
  EXPECT_EQ(scene.lose(1, 3, {3}), Lines{"w2 gets 4-6"});
  EXPECT_EQ(scene.failures(), Lines{"3 signal"});
}

TEST(Dispatcher, ChargesOnlyThePiecesThatALostWorkerBegan) {
  Scene scene({"a"});
  scene.submit(make_group(1e-6), 9);
  scene.answer(1, 1, 2);
  scene.join("a");
  EXPECT_EQ(scene.lose(1, 5, {5}), Lines{"w2 gets 6-9"});
  EXPECT_EQ(scene.failures(), (Lines{"5 signal", "3-4 signal by f#5"}));
  scene.lose(2, std::nullopt);
  EXPECT_EQ(scene.failures(), Lines{"6-9 signal"});
}

TEST(Dispatcher, FailsAPieceThatKeepsKillingWorkersBeforeItBegins) {
  Scene scene({"a", "a", "a"});
  scene.submit(make_group());
  scene.dispatcher.lose(first_worker, {"memory", "", 0});
  EXPECT_EQ(scene.orders(), Lines{"w2 gets 1"});
  scene.dispatcher.lose(WorkerId{2}, {"memory", "", 0});
  EXPECT_EQ(scene.orders(), Lines{});
  EXPECT_EQ(scene.failures(), Lines{"1 memory"});
}

TEST(Dispatcher, KillsAtATimeoutAndCountsTheWorkerBusyUntilItIsGone) {
  Scene scene({"a"});
  const auto group = make_group(1e-6, {.alone = true});
  group->timeout = 5;
  EXPECT_EQ(scene.submit(group, 2), Lines{"w1 gets 1"});
  EXPECT_EQ(scene.dispatcher.deadline(), 5);
  EXPECT_EQ(scene.wait(4.9), Lines{});
  EXPECT_EQ(scene.wait(0.2), Lines{"kill w1: timeout"});
  EXPECT_EQ(scene.answer(1, 1), Lines{});
}

TEST(Dispatcher, CancelsAQueuedPieceFreelyAndARunningOneAfterItsGrace) {
  Scene scene({"a"});
  const auto group = make_group();
  scene.submit(group);
  scene.submit(group);
  EXPECT_EQ(scene.dispatcher.cancel(2, 0), Cancelling::done);
  EXPECT_EQ(scene.dispatcher.cancel(2, 0), Cancelling::too_late);
  EXPECT_EQ(scene.dispatcher.cancel(1, 0), Cancelling::ask_again);
  EXPECT_EQ(scene.dispatcher.cancel(1, 0.2), Cancelling::done);
  EXPECT_EQ(scene.wait(0.2), Lines{"kill w1: cancelled"});
  scene.lose(1, 1, {1});
  EXPECT_EQ(scene.failures(), Lines{});
  EXPECT_TRUE(scene.dispatcher.idle());
}

TEST(Dispatcher, AWidePieceGathersOneNodesWorkersAndIsNotOvertakenThere) {
  Scene scene({"a", "a", "b"});
  EXPECT_EQ(scene.submit(make_group()), Lines{"w1 gets 1"});
  EXPECT_EQ(scene.submit(make_group({}, {.cores = 2, .alone = true})), Lines{});
  EXPECT_EQ(scene.submit(make_group(), 3), Lines{"w3 gets 3"});
  EXPECT_EQ(scene.answer(1, 1), Lines{"w1+w2 gets 2"});
  EXPECT_EQ(scene.answer(1, 2), (Lines{"w1 gets 4", "w2 gets 5"}));
}

TEST(Dispatcher, GivesAGpuPieceToAWorkerThatHasOne) {
  Scene scene({"a", "a"});
  scene.join("a", 1);
  EXPECT_EQ(scene.submit(make_group({}, {.gpus = 1, .alone = true}), 2), Lines{"w3 gets 1"});
  EXPECT_EQ(scene.submit(make_group()), Lines{"w1 gets 3"});
}

TEST(Dispatcher, FailsAPieceThatFitsNoWorkerOnlyWhenNoneWillCome) {
  Scene scene({"a"});
  EXPECT_EQ(scene.submit(make_group({}, {.node = "b"})), Lines{"stuck"});
  scene.dispatcher.no_more_workers();
  EXPECT_EQ(scene.orders(), Lines{"not stuck"});
  EXPECT_EQ(scene.failures(), Lines{"1 unfit"});
}

TEST(Dispatcher, ReturnsADrainedWorkerOnceNoPieceNeedsIt) {
  Scene scene({"a", "b"});
  scene.submit(make_group({}, {.node = "a"}), 2);
  scene.dispatcher.drain(first_worker);
  EXPECT_EQ(scene.answer(1, 1), Lines{"w1 gets 2"});
  EXPECT_EQ(scene.answer(1, 2), Lines{"return w1"});
}

TEST(Dispatcher, ReplacesAWorkerThatHasRunItsQuotaOfPieces) {
  Scene scene({"a"}, 3);
  EXPECT_EQ(scene.submit(make_group(1e-6), 5), Lines{"w1 gets 1-3"});
  EXPECT_EQ(scene.answer(1, 1, 2), Lines{});
  EXPECT_EQ(scene.answer(1, 3).front(), "replace w1");
  scene.join("a");
  EXPECT_EQ(scene.orders().front(), "w2 gets 4-5");
}

TEST(Dispatcher, ReplacesOnlyAsManyUsedWorkersAsThereAreFreshPieces) {
  Scene scene({"a", "a", "a"});
  scene.submit(make_group(), 3);
  for (const PieceId piece : {1, 2, 3}) scene.answer(piece, piece);
  const auto fresh = make_group({}, {.alone = true, .fresh = true});
  EXPECT_EQ(scene.submit(fresh).front(), "replace w1");
  EXPECT_EQ(scene.orders(), Lines{});
  scene.join("a");
  EXPECT_EQ(scene.orders().front(), "w4 gets 4");
  scene.answer(4, 4);
  EXPECT_EQ(scene.submit(fresh), Lines{"w4 gets 5"});
}

TEST(Dispatcher, LowersItsDemandSlowlyAndRaisesItAtOnce) {
  Scene scene({"a", "a", "a"});
  scene.submit(make_group());
  EXPECT_EQ(scene.wait(0.9), Lines{});
  EXPECT_EQ(scene.wait(0.2), Lines{"demand 1"});
  EXPECT_EQ(scene.dispatcher.deadline(), never);
  EXPECT_EQ(scene.submit(make_group(), 3).back(), "demand 3");
}

TEST(Dispatcher, MakesLargeResultsOnlySoFarAheadOfAMapsReader) {
  Scene scene({"a"});
  const auto group = make_group();
  group->naming.first_item = group->wanted = 1;
  scene.submit(group, 9);
  const std::string large(std::size_t{128} << 20, ' ');
  const auto answer = [&](PieceId piece) {
    scene.dispatcher.answered(first_worker, {piece, 1, Answers::Form::attached, {{}, large}});
    return scene.orders();
  };
  EXPECT_EQ(answer(1), Lines{"w1 gets 2"});
  EXPECT_EQ(answer(2), Lines{});
  group->wanted = 2;
  EXPECT_EQ(scene.orders(), Lines{"w1 gets 3"});
}

}  // namespace
}  // namespace watchbill::pool
