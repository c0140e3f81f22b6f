#include "resident/wards.hpp"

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

void measure(Wards& wards, Seconds interval) {
  for (auto& [process, ward] : wards) {
    if (!ward.marker.empty()) {
      ward.taken = memory_taken(marked_processes(ward.marker), {});
    } else if (ward.pid != 0 && ward.death.is_null()) {
      // A lone process that has not run cannot have grown, forked or been stopped.
      const auto ran = cpu_time_of(ward.pid);
      if (std::exchange(ward.ran, ran) == ran && ward.lone && ward.stopped_for == 0) continue;
      const auto tree = tree_of(ward.pid);
      ward.lone = tree.size() == 1;
      ward.taken = memory_taken(tree, ward.allowances);
      ward.stopped_for = read_status(ward.pid).stopped ? ward.stopped_for + interval : 0;
    }
    ward.peak = std::max(ward.peak, ward.taken);
  }
}

KiB total_taken(const Wards& wards) {
  KiB total = 0;
  for (const auto& [process, ward] : wards) total += ward.taken;
  return total;
}

std::vector<Sentence> judge(const Wards& wards, MiB node_memory, bool machine_is_short) {
  std::vector<Sentence> sentences;
  const Wards::value_type* greediest = nullptr;
  MiB greatest_excess = 0;
  bool relief_is_coming = false;
  for (const auto& entry : wards) {
    const Ward& ward = entry.second;
    const auto companion = wards.find(ward.companion);
    const MiB taken = to_mib(ward.taken + (companion == wards.end() ? 0 : companion->second.taken));
    const MiB excess = ward.memory == 0 ? 0 : taken - ward.limit();
    if (!ward.cause.empty()) {
      relief_is_coming |= ward.cause == "memory";
    } else if (ward.declared && excess > 0) {
      relief_is_coming = true;
      sentences.push_back(
          {entry.first, "memory",
           fmt::format("ran out of memory: it reached {}, and its declared limit is {}",
                       format_size(taken), format_size(ward.limit()))});
    } else if (ward.stopped_for > ward.stop_patience) {
      sentences.push_back({entry.first, "signal", "was stopped by SIGSTOP and not continued"});
    } else if (excess > greatest_excess) {
      greatest_excess = excess;
      greediest = &entry;
    }
  }
  const bool running_out = machine_is_short || to_mib(total_taken(wards)) * 20 > node_memory * 19;
  if (running_out && greediest != nullptr && !relief_is_coming) {
    const Ward& ward = greediest->second;
    sentences.push_back(
        {greediest->first, "memory",
         fmt::format("ran the node out of memory: it reached {} of the node's {}, and its cores' "
                     "share is {}; declare what it needs with memory=",
                     format_size(to_mib(ward.taken)), format_size(node_memory),
                     format_size(ward.limit()))});
  }
  return sentences;
}

}  // namespace watchbill
