#include "cluster/hardware.hpp"

#include <sched.h>

#include <set>

#include "base/descriptor.hpp"
#include "cluster/node_list.hpp"

namespace watchbill {

std::vector<int> cpus_of(const Hardware& hardware, const std::vector<int>& cores) {
  std::set<int> cpus;
  for (const int position : cores) {
    const auto& threads = hardware.cores.at(position).cpus;
    cpus.insert(threads.begin(), threads.end());
  }
  return {cpus.begin(), cpus.end()};
}

void bind_to(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  cpu_set_t mask[most_cpus / CPU_SETSIZE] = {};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask);
  checked(sched_setaffinity(0, sizeof mask, mask), "binding to the booked CPUs");
}

}  // namespace watchbill
