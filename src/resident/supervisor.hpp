// The half of a resident that talks to the scheduler, watches memory and says how each child ended.
// It decides nothing about what runs, and never touches shared storage.
#pragma once

#include "cluster/hardware.hpp"
#include "resident/fork_server.hpp"
#include "resident/status_blocks.hpp"
#include "resident/watched_trees.hpp"

namespace watchbill {

class Supervisor {
 public:
  // Stops the loop when the scheduler or the fork server is gone.
  Supervisor(Loop& loop, ChannelPtr scheduler, ForkServerSockets server,
             StatusBlocks& status_blocks);
  Supervisor(const Supervisor&) = delete;
  ~Supervisor();

 private:
  void obey(wire::ToResident order);
  void settle_in(const wire::Welcome& welcome);
  void fork(wire::Fork& order);
  void kill(const wire::Kill& order);
  void relay(wire::Relay& relay);

  void attach(const wire::Forked& forked);
  void note_death(const wire::Reaped& death);
  void report_if_over(ProcessId process);
  void report(ProcessId process);

  WatchedTree& admit(ProcessId process, const wire::Limits& limits);
  void sample();
  void finish_off(ProcessId process);
  void leave(std::optional<int> signal);

  Loop& loop_;
  ChannelPtr scheduler_;
  ChannelPtr server_;
  Descriptor links_;
  StatusBlocks& status_blocks_;
  Hardware hardware_;
  std::vector<Descriptor> claims_;
  WatchedTrees trees_;
  Timer heartbeat_{loop_};
  Timer sampler_{loop_};
  Timer farewell_{loop_};
  Seconds sample_interval_ = 0;  // 0 while there is nothing to watch
  bool leaving_ = false;
};

}  // namespace watchbill
