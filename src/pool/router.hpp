// Joins a dispatcher to its workers' streams and to the run: carries out its orders, and tells it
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
  // `most_pieces` is how many a worker may run before it is replaced.
  Router(const wire::LeaseTerms& lease, std::optional<std::uint64_t> most_pieces, Tell tell);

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
  // How many workers each node still has.
  [[nodiscard]] std::map<std::string, int> workers_by_node() const;
  // The losses that cost no piece and that we did not ask for.
  [[nodiscard]] const std::vector<wire::WorkerLoss>& idle_losses() const { return idle_losses_; }

 private:
  struct Stream : Connection {
    using Connection::Connection;
    std::string contact;
    bool blocked = false;
    bool unflushed = false;
  };
  struct Member {
    wire::WorkerJoined joined;
    Stream* stream;  // null once the worker has ended
    Seconds since = monotonic_now();
    std::optional<wire::WorkerLoss> loss;  // held until all that the worker sent has been read
  };

  void join(const wire::WorkerJoined& joined);
  void lose(const wire::WorkerLoss& loss);
  void conclude_loss(Member& member);
  void remove(WorkerId id);
  [[nodiscard]] Seconds core_seconds(const Member& member) const;
  void carry_out(const Order& order);
  [[nodiscard]] std::string grant_for(const SendBundle& bundle) const;

  Stream& stream_to(const std::string& contact, bool relayed);
  void watch(Stream& stream, int operation);
  void read(Stream& stream);
  void write(Stream& stream);
  void write_soon(Stream& stream);
  void close(Stream& stream);
  void hang_up(Member& member);
  void take_news();
  void take(News& news);

  wire::LeaseTerms lease_;
  Tell tell_;
  Seconds origin_;  // of the events' seconds, on the steady clock
  Dispatcher dispatcher_;
  Activity activity_;
  Descriptor epoll_;
  std::map<std::string, Stream> streams_;  // by contact
  std::vector<Stream*> unflushed_;
  std::unordered_map<WorkerId, Member> members_;
  Seconds departed_core_seconds_ = 0;
  int workers_lost_ = 0;
  std::vector<wire::WorkerLoss> idle_losses_;
  std::vector<News> news_;
};

}  // namespace watchbill::pool
