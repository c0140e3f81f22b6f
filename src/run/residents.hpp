// The scheduler's view of its residents: who has joined, what they hold, and who is lost.
#pragma once

#include "plan/plan.hpp"
#include "resident/messages.hpp"
#include "run/resident_starter.hpp"

namespace watchbill {

struct Node {
  std::string name;
  std::string address;
  Hardware hardware;
  Seconds ready_at = 0;  // monotonic; 0 until its imports are done

  ChannelPtr channel;  // null before it arrives, and once it is lost
  int silent_beats = 0;
  int signal = 0;  // what its resident was told to end by
};

class Residents {
 public:
  using Report = std::variant<wire::Heartbeat, wire::Relay, wire::Ended>;

  class Listener {
   public:
    virtual void all_measured() = 0;  // every node's hardware is known
    virtual void all_ready() = 0;
    virtual void heard(NodeId node, Report report) = 0;
    virtual void node_lost(NodeId node, const std::string& reason) = 0;
    virtual void job_ended(int signal) = 0;  // the batch system signalled every resident

   protected:
    ~Listener() = default;
  };

  // Until all are ready, any trouble is thrown out of the loop as a Refusal.
  Residents(Loop& loop, const Allocation& allocation, const Plan& plan, Listener& listener);
  Residents(const Residents&) = delete;
  ~Residents();

  void start(const Interpreter& python);

  // Does nothing if the node is lost.
  void send(NodeId node, const wire::ToResident& order);

  // Tells all to end, and calls back when they have, or after a few seconds.
  void stop(Action stopped);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const Node& node(NodeId id) const { return nodes_[index(id)]; }
  [[nodiscard]] const std::string& own_address() const { return starter_.own_address(); }

  // Made on first use, since a run on one node may never need it.
  const std::string& key();

 private:
  void arrive(NodeId id, ChannelPtr channel, std::string address);
  void hear(NodeId id, wire::FromResident report);
  void note_ready(Node& node, const wire::Ready& ready);
  void note_signal(NodeId id, int signal);
  void beat();
  void lose(NodeId id, const std::string& reason);
  [[noreturn]] void give_up_starting();

  Loop& loop_;
  const Allocation& allocation_;
  const Plan& plan_;
  Listener& listener_;
  ResidentSettings settings_;
  std::vector<Node> nodes_;
  std::size_t arrived_ = 0;
  std::size_t measured_ = 0;
  std::size_t ready_ = 0;
  std::size_t connected_ = 0;
  std::string key_;
  Action stopped_;
  ResidentStarter starter_;
  Timer heartbeat_{loop_};
  Timer deadline_{loop_};
  Timer signal_wait_{loop_};
};

}  // namespace watchbill
