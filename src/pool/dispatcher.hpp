// Decides which worker runs which piece of a lease, and who is to blame when one is lost. It
// touches no socket, thread or clock: it is told what happened, and `decide` returns orders.
//
// A piece is sent again only if its worker is known not to have begun it, or its group's retries
// allow.
#pragma once

#include <variant>

#include "pool/backlog.hpp"
#include "pool/load.hpp"
#include "wire/lease_messages.hpp"

namespace watchbill::pool {

struct Terms {
  int target = 1;   // workers
  int threads = 1;  // pieces that a worker runs at once
};

struct Slot {
  WorkerId worker{};
  std::string node;
  int cores = 1;
  MiB memory = 0;
  int gpus = 0;
  bool tunnelled = false;
  bool beside_driver = false;  // it has the only cores that the driver may run on
};

struct Loss {
  std::string cause;
  std::string detail;
  std::optional<std::uint64_t> begun;  // from its StatusBlock; unknown if its node was lost
  std::vector<PieceId> running;
};

struct SendBundle {
  WorkerId worker;
  std::vector<Span> spans;
  std::vector<WorkerId> lenders;  // stay idle while a wide piece uses their shares
  bool resume = false;
};
// The other orders are sent to the lease as they are.
using wire::Demand, wire::KillWorker, wire::ReturnWorker, wire::Stuck;
using Order = std::variant<SendBundle, KillWorker, ReturnWorker, Demand, Stuck>;

enum class Cancelling { done, too_late, ask_again };

class Dispatcher {
 public:
  explicit Dispatcher(Terms terms) : terms_(terms), demand_(terms.target) {}

  // From the driver.
  void submit(Span span);
  // A piece that was sent only a moment ago is given the chance to finish or be handed back, so
  // that cancelling short pieces costs no worker.
  Cancelling cancel(PieceId piece, Seconds now);
  void withdraw(Group& map);            // drops its pieces that have not begun
  std::vector<Span> withdraw_queued();  // takes out all pieces that have not been sent
  void pause(bool paused) { paused_ = paused; }
  void abandon(const std::string& why);  // fails every piece, now and from now on

  // From workers.
  void answered(WorkerId id, Answers answers);
  static void measured(Group& group, const Took& took);
  void handed_back(WorkerId id, std::uint64_t begun, bool tainted);
  void disconnected(WorkerId id, Seconds now);

  // From the run.
  void join(Slot slot);
  void drain(WorkerId id);
  // Returns whether the loss cost no piece and was not our doing.
  bool lose(WorkerId id, const Loss& loss);
  void no_more_workers();

  std::vector<Order> decide(Seconds now);
  [[nodiscard]] Seconds deadline() const { return deadline_; }  // by when to decide again
  std::vector<Settled> take_settled() { return std::exchange(settled_, {}); }

  bool is_sent(PieceId piece);
  [[nodiscard]] bool running() const;
  [[nodiscard]] bool idle() const { return backlog_.empty() && !running(); }

 private:
  struct Worker {
    Slot slot;
    Load load;
    std::vector<WorkerId> lenders;
    bool lent = false;
    bool alone = false;     // its piece wants no company
    bool stalled = false;   // its piece is taking longer than expected
    bool dropping = false;  // it ignores bundles until it is told to resume
    bool draining = false;
    bool tainted = false;
    bool killed = false;
    bool connected = true;
    bool reserved = false;  // for an older lane; holds only within `place`
    Seconds kill_at = never;
    Seconds timeout = never;

    [[nodiscard]] bool present() const { return connected && !killed && !tainted; }
    [[nodiscard]] bool open() const {
      return present() && !lent && !alone && !reserved && !load.has_cancelled();
    }
  };
  using Crew = std::vector<Worker*>;

  Worker* find(WorkerId id);
  void unloaded(Worker& worker);
  void requeue(std::vector<Sent> unbegun);
  void requeue_after_loss(std::vector<Sent> unbegun, const Loss& loss, Failure failure);
  void fail(Span span, Failure failure, Block exception = {});
  void retry_or_fail(Sent sent, Failure failure, Block exception = {});

  // In placing.cpp.
  void place(Seconds now);
  void place_shared(Lane& lane, Seconds now);
  void place_alone(Lane& lane, Seconds now);
  void feed(Worker& worker, Lane& lane, std::uint64_t most, Seconds now);
  Crew crew_for(const Needs& needs, const Worker* without = nullptr);

  // In staffing.cpp.
  void kill_where_due(Seconds now);
  void return_drained();
  void report_need(Seconds now);

  Terms terms_;
  Backlog backlog_;
  std::uint64_t turns_ = 0;
  std::vector<Worker> workers_;
  std::size_t warmest_ = 0;  // the worker last fed, which may still be looking out for more
  std::vector<Order> orders_;
  std::vector<Settled> settled_;
  std::optional<std::string> abandoned_;
  bool paused_ = false;
  Seconds held_until_ = -never;
  Seconds deadline_ = never;
  bool stuck_ = false;
  int demand_;
  int recent_need_ = 0;
  Seconds lower_demand_at_ = never;
};

}  // namespace watchbill::pool
