// Joins a dispatcher to its workers' sockets and to the run: carries out its orders, and tells it
// what comes back. Nothing here waits, and one thread at a time may use it.
#pragma once

#include <functional>

#include "pool/activity.hpp"
#include "pool/connection.hpp"

namespace watchbill::pool {

// Sends a message to the run.
using Tell = std::function<void(const Json&)>;

class Router {
 public:
  Router(const wire::LeaseTerms& lease, Tell tell);

  void join(const wire::WorkerJoined& joined, Descriptor socket);
  void hear(const wire::WorkerNews& news);
  void submit(Span span);

  // Reads and writes whatever is ready.
  void receive();
  // Has the dispatcher decide, and carries its orders out.
  void act();
  std::vector<Settled> take_settled();
  // What is left to tell the run as the lease ends.
  void finish();
  void close_sockets();

  // Readable when there is something to `receive`.
  [[nodiscard]] int descriptor() const { return epoll_.get(); }
  [[nodiscard]] Seconds deadline() const;  // by when to `act` again
  Dispatcher& dispatcher() { return dispatcher_; }
  [[nodiscard]] wire::LeaseCost cost() const;
  [[nodiscard]] std::vector<wire::WorkerJoined> workers() const;  // those that are still here
  // The losses that cost no piece and that we did not ask for.
  [[nodiscard]] const std::vector<wire::WorkerLoss>& idle_losses() const { return idle_losses_; }

 private:
  struct Line {
    Slot slot;
    wire::WorkerJoined joined;
    Connection connection;
    Seconds since = monotonic_now();
    bool open = true;
    bool blocked = false;
    std::optional<wire::WorkerLoss> loss;  // held until all that the worker sent has been read
    Seconds give_up_at = never;

    [[nodiscard]] Seconds core_seconds() const { return (monotonic_now() - since) * slot.cores; }
  };

  void lose(const wire::WorkerLoss& loss);
  void carry_out(const Order& order);
  [[nodiscard]] std::string grant_for(const SendBundle& bundle) const;

  void watch(Line& line, int operation);
  Inflow::Read read(Line& line, bool salvaging = false);
  void write(Line& line);
  void hang_up(Line& line);
  void remove(WorkerId id);
  void conclude_losses(Seconds now);

  wire::LeaseTerms lease_;
  Tell tell_;
  Seconds origin_;  // of the events' seconds, on the steady clock
  Dispatcher dispatcher_;
  Activity activity_;
  Descriptor epoll_;
  std::map<WorkerId, Line> lines_;
  Seconds departed_core_seconds_ = 0;
  std::vector<WorkerId> dying_;
  int workers_lost_ = 0;
  std::vector<wire::WorkerLoss> idle_losses_;
  std::vector<News> news_;
};

}  // namespace watchbill::pool
