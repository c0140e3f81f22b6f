// The process trees that a resident watches, and the rules by which it ends one of them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "resident/messages.hpp"
#include "wire/channel.hpp"
#include "wire/status_block.hpp"

namespace watchbill {

// A forked child with all that it starts, or the ranks of one MPI launch on this node.
struct WatchedTree {
  pid_t pid = 0;          // 0 until it is forked, and for ranks
  std::string marker;     // ranks only
  ProcessId companion{};  // this, `driver` and `total` are as in wire::Limits
  ProcessId driver{};
  const StatusBlock* status_block = nullptr;
  std::size_t status_block_position = 0;

  MiB memory = 0;         // what is booked for it; 0: nothing, and it is never killed for memory
  bool declared = false;  // whether that is a limit
  MiB total = 0;
  Allowances allowances;
  Seconds stop_patience = 0;

  KiB taken = 0;
  KiB peak = 0;
  Seconds stopped_for = 0;
  std::int64_t ran = 0;  // its CPU time at the last look
  bool lone = false;     // whether it then had no children

  std::string cause;  // set once we have decided to end it
  std::string detail;
  Seconds killed_at = 0;

  ChannelPtr link;
  std::vector<Json> unsent;  // what came for it before it was forked
  bool link_closed = false;
  std::optional<wire::Reaped> death;  // the fork server's report

  [[nodiscard]] MiB limit() const {
    const MiB widened = status_block == nullptr ? 0 : status_block->memory.load();
    return widened == 0 ? memory : widened;
  }
};

using WatchedTrees = std::map<ProcessId, WatchedTree>;

// Updates each watched tree's figures. `interval` is the time since the last look.
void measure(WatchedTrees& trees, Seconds interval);

// The trees that must be killed: any that is over a declared limit or has been stopped for too long
// and, when the node is about to run out of memory, the undeclared one furthest over its share.
std::vector<wire::Kill> judge(const WatchedTrees& trees, MiB node_memory, bool machine_is_short);

KiB total_taken(const WatchedTrees& trees);

}  // namespace watchbill
