// Decides which worker runs which piece of a lease, and who is to blame when one is lost. It
// touches no socket, thread or clock: it is told what happened, and `decide` returns orders.
//
// A piece is sent again only if its worker is known not to have begun it, or its group's retries
// allow.
#pragma once

#include <variant>

#include "pool/backlog.hpp"
#include "pool/workers.hpp"
#include "wire/lease_messages.hpp"

namespace watchbill::pool {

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
  explicit Dispatcher(Terms terms) : terms_(terms), workers_(terms), demand_(terms.target) {}

  // From the driver.
  void submit(Span span);
  // A piece that was sent only a moment ago is given the chance to finish or be handed back, so
  // that cancelling short pieces costs no worker.
  Cancelling cancel(PieceId piece, Seconds now);
  void withdraw(Group& map);             // drops its pieces that have not begun
  std::vector<Span> withdraw_queued();   // takes out all pieces that have not been sent
  void abandon(const std::string& why);  // fails every piece, now and from now on

  // From workers.
  void answered(WorkerId id, Answers answers);
  static void measured(Group& group, const Took& took);
  void handed_back(WorkerId id, std::uint64_t begun, bool tainted);
  // It is killed if the run has not reported its loss soon after `now`.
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
  [[nodiscard]] bool running() const { return workers_.busy() > 0; }
  [[nodiscard]] bool idle() const { return backlog_.empty() && !running(); }

 private:
  void unloaded(Worker& worker);
  void requeue(std::vector<Sent> unbegun);
  void requeue_after_loss(std::vector<Sent> unbegun, const Loss& loss, Failure failure);
  void fail(Span span, Failure failure, Block exception = {});
  void retry_or_fail(Sent sent, Failure failure, Block exception = {});

  // In placing.cpp.
  void place(Seconds now);
  void place_shared(Lane& lane, Seconds now);
  void place_alone(Lane& lane, Seconds now);
  Crew takers_for(const Needs& needs, std::uint64_t load_below, std::uint64_t most);
  void feed(Worker& worker, Lane& lane, std::uint64_t most, Seconds now);
  void send(Worker& worker, SendBundle bundle);
  Crew available_crew(const Needs& needs);
  void reserve_crew(const Needs& needs);
  void reserve(WorkerNode& node, int gpus);
  bool could_run(const Needs& needs, const Worker* without = nullptr);

  // In staffing.cpp.
  void look_after(Worker& worker, Seconds now);
  bool is_needed(const Worker& worker);
  void retire(Worker& worker);
  void report_need(Seconds now);

  Terms terms_;
  Backlog backlog_;
  std::uint64_t turns_ = 0;
  Workers workers_;
  WorkerId warmest_{};  // the worker last fed, which may still be looking out for more
  bool has_reserved_ = false;
  std::uint64_t renewing_ = 0;  // replacements on their way, for pieces that want an unused worker
  std::vector<Order> orders_;
  std::vector<Settled> settled_;
  std::optional<std::string> abandoned_;
  Seconds held_until_ = -never;
  Seconds deadline_ = never;
  bool stuck_ = false;
  int demand_;
  int recent_need_ = 0;
  Seconds lower_demand_at_ = never;
};

}  // namespace watchbill::pool
