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

void measure(WatchedTrees& watched_trees, Seconds interval) {
  for (auto& [process, watched_tree] : watched_trees) {
    if (!watched_tree.marker.empty()) {
      watched_tree.taken = memory_taken(marked_processes(watched_tree.marker), {});
    } else if (watched_tree.pid != 0 && watched_tree.death.is_null()) {
      // A lone process that has not run cannot have grown, forked or been stopped.
      const auto ran = cpu_time_of(watched_tree.pid);
      if (std::exchange(watched_tree.ran, ran) == ran && watched_tree.lone &&
          watched_tree.stopped_for == 0)
        continue;
      const auto tree = tree_of(watched_tree.pid);
      watched_tree.lone = tree.size() == 1;
      watched_tree.taken = memory_taken(tree, watched_tree.allowances);
      watched_tree.stopped_for =
          read_status(watched_tree.pid).stopped ? watched_tree.stopped_for + interval : 0;
    }
    watched_tree.peak = std::max(watched_tree.peak, watched_tree.taken);
  }
}

KiB total_taken(const WatchedTrees& watched_trees) {
  KiB total = 0;
  for (const auto& [process, watched_tree] : watched_trees) total += watched_tree.taken;
  return total;
}

std::vector<Sentence> judge(const WatchedTrees& watched_trees, MiB node_memory,
                            bool machine_is_short) {
  std::vector<Sentence> sentences;
  const WatchedTrees::value_type* greediest = nullptr;
  MiB greatest_excess = 0;
  bool relief_is_coming = false;
  for (const auto& entry : watched_trees) {
    const WatchedTree& watched_tree = entry.second;
    const auto companion = watched_trees.find(watched_tree.companion);
    const MiB taken = to_mib(watched_tree.taken +
                             (companion == watched_trees.end() ? 0 : companion->second.taken));
    const MiB excess = watched_tree.memory == 0 ? 0 : taken - watched_tree.limit();
    if (!watched_tree.cause.empty()) {
      relief_is_coming |= watched_tree.cause == "memory";
    } else if (watched_tree.declared && excess > 0) {
      relief_is_coming = true;
      sentences.push_back(
          {entry.first, "memory",
           fmt::format("ran out of memory: it reached {}, and its declared limit is {}",
                       format_size(taken), format_size(watched_tree.limit()))});
    } else if (watched_tree.stopped_for > watched_tree.stop_patience) {
      sentences.push_back({entry.first, "signal", "was stopped by SIGSTOP and not continued"});
    } else if (excess > greatest_excess) {
      greatest_excess = excess;
      greediest = &entry;
    }
  }
  const bool running_out =
      machine_is_short || to_mib(total_taken(watched_trees)) * 20 > node_memory * 19;
  if (running_out && greediest != nullptr && !relief_is_coming) {
    const WatchedTree& watched_tree = greediest->second;
    sentences.push_back(
        {greediest->first, "memory",
         fmt::format("ran the node out of memory: it reached {} of the node's {}, and its cores' "
                     "share is {}; declare what it needs with memory=",
                     format_size(to_mib(watched_tree.taken)), format_size(node_memory),
                     format_size(watched_tree.limit()))});
  }
  return sentences;
}

}  // namespace watchbill
