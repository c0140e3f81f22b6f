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
  void obey(Json order);
  void settle_in(Json welcome);
  void fork(ProcessId process, Json order);
  void kill(ProcessId process, std::string cause, std::string detail);

  void hear_fork_server(Json report);
  void attach(ProcessId process, const Json& report);
  void report_if_over(ProcessId process);
  void report(ProcessId process);

  WatchedTree& admit(ProcessId process, const Json& order);
  void patrol();
  void finish_off(ProcessId process);
  void leave(const Json& last_words);

  Loop& loop_;
  ChannelPtr scheduler_;
  ChannelPtr server_;
  Descriptor links_;
  StatusBlocks& status_blocks_;
  Hardware hardware_;
  std::vector<Descriptor> claims_;
  WatchedTrees watched_trees_;
  Timer heartbeat_{loop_};
  Timer patrol_{loop_};
  Timer farewell_{loop_};
  Seconds patrol_interval_ = 0;  // 0 while there is nothing to watch
  bool leaving_ = false;
};

}  // namespace watchbill
