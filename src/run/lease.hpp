// Keeps a worker in each slot that the scheduler grants a lease, and keeps its driver informed.
// Which piece goes to which worker is the driver's business, and never passes through here.
#pragma once

#include <map>

#include "run/dask_cluster.hpp"

namespace watchbill {

class Lease {
 public:
  // `driver_node` is unset for a wb.Pool, whose caller is on this host.
  Lease(RunContext& run, StepId step, Engine engine, std::optional<NodeId> driver_node,
        TellProcess tell_driver);

  // The scheduler's orders. Slots granted before `open` are the ones that it was admitted with.
  void grant(SlotId id, Share share);
  void drain(SlotId id);

  [[nodiscard]] wire::LeaseTerms terms();
  void open(ProcessId driver);  // which is 0 for a wb.Pool

  void hear_driver(const Json& message);

  // Whether its driver waits for workers that it does not have, and none is on its way.
  [[nodiscard]] bool stuck() const;
  void give_no_more();

  // Ends every process, records the cost, and calls back.
  void close(Action closed);

  // What the step declared, or as much of that as it was given. 0 if it declared nothing.
  [[nodiscard]] MiB total_memory() const;
  // The most that its workers can have held at once.
  [[nodiscard]] MiB peak_memory() const;
  [[nodiscard]] Seconds core_seconds() const { return core_seconds_; }  // of slots that are vacated

 private:
  struct Slot {
    Share share;
    Seconds since = 0;
    int worker = 0;  // the latest to be started in it
    std::optional<ProcessId> process;
    std::string contact;  // once the worker is listening
    bool joined = false;  // the driver has been told of it
    bool draining = false;
    enum class Fate { stay, retire, go_back } fate = Fate::stay;
    int failed_starts = 0;
    MiB peak = 0;

    [[nodiscard]] WorkerId worker_id() const { return static_cast<WorkerId>(worker); }
  };

  void start_worker(SlotId id);
  void put_in_slot(ProcessRequest& request, const Slot& slot) const;
  void announce(Slot& slot);
  void worker_ended(SlotId id, const ProcessEnd& ending);
  void report_loss(Slot& slot, const ProcessEnd& ending);
  void record_loss(int worker, NodeId node, const ProcessEnd& ending);
  void find_digests(wire::AskDigests question);
  void dismiss(SlotId id, Slot::Fate fate);
  void vacate(SlotId id);
  [[nodiscard]] std::optional<SlotId> slot_of(WorkerId worker) const;
  [[nodiscard]] bool all_joined() const { return joined_ == slots_.size(); }
  void set_joined(Slot& slot, bool joined);

  // In lease_dask.cpp.
  [[nodiscard]] ProcessRequest dask_request(const char* entry, NodeId node, std::string name) const;
  void need_relay(NodeId node);
  void relay_ended(NodeId node, const ProcessEnd& ending);
  void begin_dask_block(const std::string& scratch);
  void lose_dask_block(NodeId node, const ProcessEnd& ending);
  void end_dask_block();

  void fail(const std::string& error);
  void finish_closing();
  // A worker's limit, unless no memory was declared.
  [[nodiscard]] std::optional<MiB> memory_per_worker() const;
  [[nodiscard]] std::string directory() const;

  RunContext& run_;
  StepId id_;
  const Step& step_;
  const PoolRequest& request_;
  Engine engine_;
  std::optional<NodeId> driver_node_;
  TellProcess tell_driver_;

  std::map<SlotId, Slot> slots_;
  std::vector<SlotId> slot_of_worker_;  // of each that has been started, in order
  std::size_t joined_ = 0;
  ProcessId driver_{};
  std::optional<ProcessId> digester_;
  enum class Phase { admitted, open, closing, closed } phase_ = Phase::admitted;
  bool stuck_ = false;
  std::vector<Action> on_closed_;

  std::unique_ptr<DaskCluster> relay_cluster_;
  std::map<NodeId, std::string> relays_;  // the contact of each; empty until it is ready
  std::unique_ptr<DaskCluster> block_cluster_;
  Timer after_freezing_{run_.loop};

  wire::LeaseCost cost_;
  Seconds opened_at_ = 0;
  Seconds closing_at_ = 0;
  std::optional<Seconds> start_seconds_;
  Seconds core_seconds_ = 0;
  int workers_lost_ = 0;
  std::vector<MiB> peaks_;
};

}  // namespace watchbill
