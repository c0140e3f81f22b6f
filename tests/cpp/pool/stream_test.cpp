// The two ends of the stream together: an exchange, and a real worker loop in a forked process,
// with and without a relay between them.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "pool/embedded.hpp"
#include "pool/exchange.hpp"
#include "pool/relay.hpp"
#include "pool/scene.hpp"
#include "pool/worker_loop.hpp"

namespace watchbill::pool {
namespace {

constexpr PieceId fatal_piece = 1'000'500;

// Answers with its arguments.
class Echo final : public Runner {
 public:
  void define(DefinitionId /*id*/, std::string_view /*bytes*/) override {}
  void forget(DefinitionId /*id*/) override {}
  void rest() override {}
  bool run(const Piece& piece, Packed& answer) override {
    if (piece.id == fatal_piece) _exit(1);
    if (piece.arguments.kind == Kind::integer) {
      append_record(answer.record, Kind::integer, piece.arguments.body);
    } else {
      pack_payload(unpack_payload(piece.arguments.body), answer);
    }
    return true;
  }
};

class Stream : public testing::TestWithParam<bool> {
 protected:
  Stream() {
    WorkerListener listener;
    worker_ = fork();
    if (worker_ == 0) {
      Echo echo;
      WorkerLoop(listener.admit(), *status_block_, 1).serve(0, echo);
      _exit(0);
    }
    wire::WorkerJoined joined{.worker = WorkerId{1}, .node = "a", .contact = listener.contact()};
    if (GetParam()) {
      WorkerListener relays;
      joined.relay = relays.contact();
      relay_ = std::jthread([relays = std::move(relays)]() mutable { relay(relays.admit()); });
    }
    exchange_.emplace(wire::LeaseTerms{}, std::nullopt, [](const Json& /*message*/) {});
    std::string wrong = listener.contact();
    wrong.back() = 'x';
    const Descriptor stranger = call_at(wrong);
    exchange_->with([&](Router& router) { router.hear(joined); });
  }
  ~Stream() override {
    kill(worker_, SIGKILL);
    waitpid(worker_, nullptr, 0);
    munmap(status_block_, sizeof(StatusBlock));
  }

  // Checks that the pieces from `first` until `end` are echoed, in order.
  void expect_echoes(PieceId first, PieceId end) {
    while (first < end) {
      for (Settled& settled : exchange_->collect()) {
        if (settled.failure) failures_.push_back(settled);
        while (const auto record = take_record(settled.answers.block.bytes)) {
          ASSERT_EQ(settled.answers.first++, first);
          ASSERT_EQ(read_as<PieceId>(record.body), first++);
        }
      }
    }
  }

  StatusBlock* status_block_ = static_cast<StatusBlock*>(mmap(
      nullptr, sizeof(StatusBlock), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pid_t worker_;
  std::jthread relay_;  // ends once the exchange has
  std::optional<Exchange> exchange_;
  std::vector<Settled> failures_;
};

TEST_P(Stream, CarriesManySmallPiecesInOrder) {
  exchange_->submit(make_pieces(make_group(), 1, 50'000));
  expect_echoes(1, 50'001);
  EXPECT_EQ(status_block_->started, 50'000);
}

TEST_P(Stream, CarriesPayloadsInTheStreamAndBesideIt) {
  PieceId piece = 0;
  for (const std::size_t size : {0, 200, 70'000, 3'000'000, 20'000'000}) {
    const std::string buffer(size, 'b');
    Batch batch{make_group(), ++piece};
    pack_payload({{"pic", "kle"}, {"a", buffer}}, batch.arguments);
    EXPECT_EQ(batch.arguments.attachment != nullptr, size > 1'000'000);
    exchange_->submit(whole(std::move(batch)));

    Answers answers = exchange_->collect().at(0).answers;
    const bool attached = answers.form == Answers::Form::attached;
    const auto parts =
        unpack_payload(attached ? answers.block.bytes : take_record(answers.block.bytes).body);
    EXPECT_EQ(attached, size > 1'000'000);
    EXPECT_EQ(parts.pickle.at(0), "pickle");
    EXPECT_TRUE(parts.buffers == (std::vector<std::string_view>{"a", buffer}));
  }
}

TEST_P(Stream, SalvagesTheAnswersThatADeadWorkerHadNotSent) {
  exchange_->submit(make_pieces(make_group(1e-9), fatal_piece - 500, 501));
  siginfo_t ended{};
  waitid(P_PID, worker_, &ended, WEXITED | WNOWAIT);
  const wire::LastStatus last{status_block_->started, {status_block_->running[0].load()}};
  exchange_->with([&](Router& router) {
    router.hear(wire::WorkerLoss{.worker = WorkerId{1}, .cause = "exit", .status_block = last});
  });
  expect_echoes(fatal_piece - 500, fatal_piece);
  if (failures_.empty()) failures_ = exchange_->collect();
  ASSERT_EQ(failures_.size(), 1);
  EXPECT_EQ(failures_[0].answers.first, fatal_piece);
  EXPECT_TRUE(failures_[0].failure->running);
}

INSTANTIATE_TEST_SUITE_P(Relayed, Stream, testing::Bool());

TEST(Records, AreTakenOnlyWhenWhole) {
  for (const std::size_t size : {0, 254, 255, 256}) {
    std::string stream;
    append_record(stream, Kind::text, std::string(size, 'x'));
    for (std::size_t length = 0; length < stream.size(); ++length) {
      std::string_view part(stream.data(), length);
      EXPECT_FALSE(take_record(part));
    }
    std::string_view all = stream;
    EXPECT_EQ(take_record(all).body.size(), size);
    EXPECT_TRUE(all.empty());
  }
}

TEST(Records, PastTheLimitOrCutShortAreRefused) {
  std::string head;
  append_head(head, Kind::payload, largest_record + 1);
  EXPECT_THROW(record_length(head), BadRecord);
  EXPECT_THROW(unpack_payload(std::string(20, '\x7f')), BadRecord);
}

}  // namespace
}  // namespace watchbill::pool
