#include "resident/watched_trees.hpp"

#include <fmt/format.h>

#include <ctime>

#include "base/process_tree.hpp"
#include "resident/marked.hpp"

namespace watchbill {
namespace {

// Much cheaper than anything in /proc. In nanoseconds; 0 for a process that is gone.
std::int64_t cpu_time_of(pid_t pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &used);
  return (used.tv_sec * 1'000'000'000) + used.tv_nsec;
}

}  // namespace

void measure(WatchedTrees& trees, Seconds interval) {
  for (auto& [process, tree] : trees) {
    if (!tree.marker.empty()) {
      tree.taken = memory_taken(marked_processes(tree.marker), {});
    } else if (tree.pid != 0 && !tree.death) {
      // A lone process that has not run cannot have grown, forked or been stopped.
      const auto ran = cpu_time_of(tree.pid);
      if (std::exchange(tree.ran, ran) == ran && tree.lone && tree.stopped_for == 0) continue;
      const auto pids = tree_of(tree.pid);
      tree.lone = pids.size() == 1;
      tree.taken = memory_taken(pids, tree.allowances);
      tree.stopped_for = read_status(tree.pid).stopped ? tree.stopped_for + interval : 0;
    }
    tree.peak = std::max(tree.peak, tree.taken);
  }
}

KiB total_taken(const WatchedTrees& trees) {
  KiB total = 0;
  for (const auto& [process, tree] : trees) total += tree.taken;
  return total;
}

std::vector<wire::Kill> judge(const WatchedTrees& trees, MiB node_memory, bool machine_is_short) {
  std::vector<wire::Kill> kills;
  const WatchedTrees::value_type* greediest = nullptr;
  MiB greatest_excess = 0;
  bool relief_is_coming = false;
  std::map<ProcessId, KiB> taken_by_workers;
  for (const auto& [process, tree] : trees) taken_by_workers[tree.driver] += tree.taken;
  for (const auto& entry : trees) {
    const WatchedTree& tree = entry.second;
    const auto companion = trees.find(tree.companion);
    const MiB taken = to_mib(tree.taken + (companion == trees.end() ? 0 : companion->second.taken));
    const MiB excess = tree.memory == 0 ? 0 : taken - tree.limit();
    const MiB with_workers = taken + to_mib(taken_by_workers[entry.first]);
    if (!tree.cause.empty()) {
      relief_is_coming |= tree.cause == "memory";
    } else if (tree.declared && excess > 0 && with_workers > tree.total) {
      relief_is_coming = true;
      kills.push_back({entry.first, "memory",
                       fmt::format("ran out of memory: it reached {}, and its declared limit is {}",
                                   format_size(with_workers),
                                   format_size(std::max(tree.total, tree.limit())))});
    } else if (tree.stopped_for > tree.stop_patience) {
      kills.push_back({entry.first, "signal", "was stopped by SIGSTOP and not continued"});
    } else if (excess > greatest_excess) {
      greatest_excess = excess;
      greediest = &entry;
    }
  }
  const bool running_out = machine_is_short || to_mib(total_taken(trees)) * 20 > node_memory * 19;
  if (running_out && greediest != nullptr && !relief_is_coming) {
    const WatchedTree& tree = greediest->second;
    kills.push_back(
        {greediest->first, "memory",
         fmt::format("ran the node out of memory: it reached {} of the node's {}, and its cores' "
                     "share is {}; declare what it needs with memory=",
                     format_size(to_mib(tree.taken)), format_size(node_memory),
                     format_size(tree.limit()))});
  }
  return kills;
}

}  // namespace watchbill
