// Drives a dispatcher with model workers whose messages are delayed, and that stall, fail and die
// at random. Every piece must be settled once, and run no more often than its retries allow.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <random>

#include "pool/scene.hpp"

namespace watchbill::pool {
namespace {

constexpr PieceId resume_mark = 0;

struct ModelWorker {
  std::string node;
  std::deque<PieceId> inbox;
  std::vector<PieceId> running;
  std::uint64_t begun = 0;
  bool dropping = false;
  bool used = false;
  std::deque<std::function<void()>> outbox;
};

class Model {
 public:
  Model(unsigned seed, Terms terms) : chance_(seed), terms_(terms), dispatcher_(terms) {
    for (const char* node : {"a", "a", "b", "b"}) join(node);
  }

  void submit() {
    const std::array<std::optional<Seconds>, 4> paces{std::nullopt, 1e-6, 300e-6, 1.0};
    const std::array<Needs, 6> needs{{{},
                                      {},
                                      {.node = "b"},
                                      {.alone = true},
                                      {.cores = 2, .alone = true},
                                      {.alone = true, .fresh = true}}};
    const auto group = make_group(paces[pick(paces.size())], needs[pick(needs.size())]);
    group->retries = static_cast<int>(pick(2));
    const std::uint64_t count = 1 + pick(2) * pick(12);
    if (count > 1) group->naming.first_item = next_;
    dispatcher_.submit(make_pieces(group, next_, count));
    for (std::uint64_t made = 0; made < count; ++made) pieces_[next_++] = {group};
  }

  void cancel() {
    const auto piece = pieces_.find(1 + pick(next_));
    if (piece == pieces_.end() || piece->second.group->is_map()) return;
    piece->second.cancelled |= dispatcher_.cancel(piece->first, now_) == Cancelling::done;
  }

  void step(bool troubled) {
    auto worker = std::next(workers_.begin(), static_cast<std::ptrdiff_t>(pick(workers_.size())));
    const std::size_t action = pick(troubled ? 20 : 15);
    if (action < 5) begin(worker->second);
    if (action >= 5 && action < 10) finish(worker->first, worker->second, troubled && pick(9) == 0);
    if (action >= 10 && action < 15 && !worker->second.outbox.empty()) {
      worker->second.outbox.front()();
      worker->second.outbox.pop_front();
    }
    if (action == 15) hand_back(worker->first, worker->second);
    if (action == 16) kill(worker->first, pick(4) != 0);
    if (action == 17) submit();
    if (action == 18) cancel();
    if (action == 19) dispatcher_.drain(worker->first);
    obey();
  }

  void finish_and_check() {
    for (int steps = 0; !dispatcher_.idle(); ++steps) {
      RC_ASSERT(steps < 100000);
      step(false);
    }
    for (const auto& [id, piece] : pieces_) {
      RC_ASSERT(piece.runs <= 1 + piece.group->retries);
      RC_ASSERT(piece.settled == 1 || (piece.cancelled && piece.settled == 0));
      // Without a lost node, a piece fails only by using up its attempts.
      if (piece.failed && !piece.unaccounted) RC_ASSERT(piece.runs == 1 + piece.group->retries);
    }
  }

 private:
  struct Fate {
    std::shared_ptr<Group> group;
    int runs = 0;
    int settled = 0;
    bool failed = false;
    bool cancelled = false;
    bool unaccounted = false;
  };

  std::size_t pick(std::size_t choices) { return chance_() % choices; }

  void join(const std::string& node) {
    const WorkerId id{++joined_};
    workers_[id] = {node};
    dispatcher_.join({id, node});
  }

  void begin(ModelWorker& worker) {
    if (worker.inbox.empty() || std::ssize(worker.running) == terms_.threads) return;
    const PieceId piece = worker.inbox.front();
    worker.inbox.pop_front();
    if (piece == resume_mark) worker.dropping = false;
    if (piece == resume_mark || worker.dropping) return;
    const Needs& needs = pieces_[piece].group->needs;
    RC_ASSERT(needs.node.empty() || needs.node == worker.node);
    RC_ASSERT(!needs.alone || worker.running.empty());
    RC_ASSERT(!needs.fresh || !worker.used);
    RC_ASSERT(worker.begun < terms_.most_pieces);
    worker.used |= !needs.fresh;
    ++worker.begun;
    ++pieces_[piece].runs;
    worker.running.push_back(piece);
  }

  void finish(WorkerId id, ModelWorker& worker, bool raises) {
    if (worker.running.empty()) return;
    std::swap(worker.running.back(), worker.running[pick(worker.running.size())]);
    const Answers answer{worker.running.back(), 1,
                         raises ? Answers::Form::raised : Answers::Form::records};
    worker.running.pop_back();
    worker.outbox.emplace_back([this, id, answer] { dispatcher_.answered(id, answer); });
  }

  void hand_back(WorkerId id, ModelWorker& worker) {
    if (std::exchange(worker.dropping, true)) return;
    worker.outbox.emplace_back(
        [this, id, begun = worker.begun] { dispatcher_.handed_back(id, begun, false); });
  }

  void kill(WorkerId id, bool has_status_block) {
    const ModelWorker worker = workers_.extract(id).mapped();
    if (has_status_block) {
      dispatcher_.lose(id, {"signal", "", worker.begun, worker.running});
    } else {
      for (auto& [piece, fate] : pieces_) fate.unaccounted |= dispatcher_.is_sent(piece);
      dispatcher_.lose(id, {"node_lost"});
    }
    join(worker.node);
  }

  void obey() {
    now_ += 0.01;
    for (const Order& order : dispatcher_.decide(now_)) {
      if (const auto* const bundle = std::get_if<SendBundle>(&order)) {
        auto& inbox = workers_.at(bundle->worker).inbox;
        if (bundle->resume) inbox.push_back(resume_mark);
        for (const Span& span : bundle->spans) {
          for (std::string_view rest = span.arguments(); const auto record = take_record(rest);) {
            inbox.push_back(read_as<PieceId>(record.body));
          }
        }
        for (const WorkerId lender : bundle->lenders)
          RC_ASSERT(workers_.at(lender).running.empty());
      } else if (const auto* const killing = std::get_if<KillWorker>(&order)) {
        kill(killing->worker, true);
      } else if (const auto* const returning = std::get_if<ReturnWorker>(&order)) {
        RC_ASSERT(workers_.at(returning->worker).running.empty());
        kill(returning->worker, true);
      }
    }
    for (const auto& [answers, failure] : dispatcher_.take_settled()) {
      for (PieceId piece = answers.first; piece < answers.first + answers.count; ++piece) {
        ++pieces_.at(piece).settled;
        pieces_.at(piece).failed = failure != nullptr;
      }
    }
  }

  std::mt19937 chance_;
  Terms terms_;
  Dispatcher dispatcher_;
  std::map<WorkerId, ModelWorker> workers_;
  std::map<PieceId, Fate> pieces_;
  std::uint64_t joined_ = 0;
  PieceId next_ = 1;
  Seconds now_ = 0;
};

TEST(Dispatcher, SettlesEveryPieceOnceAndRunsNoneMoreOftenThanAllowed) {
  EXPECT_TRUE(rc::check([] {
    Terms terms{.target = 4, .threads = *rc::gen::element(1, 1, 3)};
    terms.most_pieces = *rc::gen::element(terms.most_pieces, terms.most_pieces, std::uint64_t{5});
    Model model(*rc::gen::resize(100, rc::gen::arbitrary<unsigned>()), terms);
    for (int steps = *rc::gen::inRange(20, 1000); steps > 0; --steps) model.step(true);
    model.finish_and_check();
  }));
}

}  // namespace
}  // namespace watchbill::pool
