// Keeps a worker in each slot that the scheduler grants a lease, and keeps its driver informed.
// Which piece goes to which worker is the driver's business, and never passes through here.
#pragma once

#include <map>

#include "run/context.hpp"

namespace watchbill {

class Lease {
 public:
  // `driver_node` is where Dask's scheduler goes, if one is needed.
  Lease(RunContext& run, StepId step, Engine engine, std::optional<NodeId> driver_node,
        TellProcess tell_driver);

  // The scheduler's orders. Slots granted before `open` are the ones that it was admitted with.
  void grant(SlotId id, Share share);
  void drain(SlotId id);

  [[nodiscard]] wire::LeaseTerms terms();
  void open();

  void hear_driver(const Json& message);

  // Whether its driver waits for workers that it does not have, and none is on its way.
  [[nodiscard]] bool stuck() const;
  void give_no_more();

  // Ends every process, records the cost, and calls back.
  void close(Action closed);

  // The most that its workers can have held at once.
  [[nodiscard]] MiB peak_memory() const;
  [[nodiscard]] Seconds core_seconds() const { return core_seconds_; }  // of slots that are vacated

 private:
  struct Slot {
    Share share;
    Seconds since = 0;
    int worker = 0;  // the latest to be started in it
    std::optional<ProcessId> process;
    int generation = 0;  // of the Dask scheduler that the worker belongs to; 0: embedded
    bool joined = false;
    bool draining = false;
    enum class Fate { stay, retire, go_back } fate = Fate::stay;
    int failed_starts = 0;
    MiB peak = 0;

    [[nodiscard]] WorkerId worker_id() const { return static_cast<WorkerId>(worker); }
  };

  void start_worker(SlotId id);
  void worker_ready(SlotId id, const std::string& contact);
  void worker_ended(SlotId id, const ProcessEnd& ending);
  void report_loss(Slot& slot, const ProcessEnd& ending);
  void dismiss(SlotId id, Slot::Fate fate);
  void vacate(SlotId id);
  [[nodiscard]] std::optional<SlotId> slot_of(WorkerId worker) const;
  [[nodiscard]] bool all_joined() const;

  void need_dask_scheduler();
  void dask_scheduler_ended(const ProcessEnd& ending);
  void write_off_dask_scheduler();
  void renew_dask_workers();
  void announce_dask();

  void fail(const std::string& error);
  void finish_closing();
  [[nodiscard]] std::optional<MiB> memory_per_worker()
      const;  // its limit, unless none was declared
  [[nodiscard]] std::string directory() const;
  [[nodiscard]] wire::DaskEndpoint dask_endpoint(NodeId node);

  RunContext& run_;
  StepId id_;
  const Step& step_;
  const PoolRequest& request_;
  Engine engine_;
  std::optional<NodeId> driver_node_;
  TellProcess tell_driver_;

  std::map<SlotId, Slot> slots_;
  int workers_started_ = 0;
  enum class Phase { admitted, open, closing, closed } phase_ = Phase::admitted;
  bool stuck_ = false;
  bool frozen_ = false;
  std::vector<Action> on_closed_;

  std::optional<ProcessId> dask_scheduler_;
  std::string dask_address_;  // empty until the scheduler is ready
  int generation_ = 1;
  bool dask_wanted_ = false;
  bool dask_written_off_ = false;

  wire::LeaseCost cost_;
  Seconds opened_at_ = 0;
  Seconds closing_at_ = 0;
  std::optional<Seconds> start_seconds_;
  Seconds core_seconds_ = 0;
  int workers_lost_ = 0;
  std::vector<MiB> peaks_;
};

}  // namespace watchbill
