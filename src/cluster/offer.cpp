// Deciding what a node offers. Nothing here looks at the machine itself.
#include <algorithm>
#include <set>

#include "cluster/machine.hpp"

namespace watchbill {
namespace {

using Cores = std::vector<Core>;

// The cores that have any of these CPUs, cut down to them.
Cores within(Cores cores, const std::set<int>& cpus) {
  for (auto& core : cores) std::erase_if(core.cpus, [&](int cpu) { return !cpus.contains(cpu); });
  std::erase_if(cores, [](const Core& core) { return core.cpus.empty(); });
  return cores;
}

Cores round_robin(const Cores& real, const std::vector<int>& positions) {
  Cores cores;
  for (const int position : positions) cores.push_back(real[position % real.size()]);
  return cores;
}

std::vector<int> threads_of(const Cores& cores) {
  std::vector<int> cpus;
  for (const auto& core : cores) cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  return cpus;
}

void keep_at_most(Cores& cores, std::optional<int> count) {
  if (count && *count < std::ssize(cores)) cores.resize(*count);
}

// A site that confines jobs has already narrowed our mask. One that does not relies on us to keep
// to the CPUs that it named.
Cores slurm_cores(const Machine& machine, const Cores& usable, const std::vector<int>& ids) {
  const auto threads = threads_of(machine.cores);
  if (std::ranges::max(ids) >= std::ssize(threads)) {
    return round_robin(usable, ids);  // the site has configured more CPUs than exist
  }
  if (machine.affinity.size() < threads.size() && machine.affinity.size() <= ids.size()) {
    return usable;
  }
  std::set<int> named;
  for (const int id : ids) named.insert(threads[id]);
  if (std::ranges::includes(machine.affinity, named)) return within(usable, named);
  Cores cores = usable;
  keep_at_most(cores, static_cast<int>(within(machine.cores, named).size()));
  return cores;
}

Gpus numbered(GpuCards cards, int count) {
  cards.count = count;
  return all_gpus(cards);
}

Gpus job_gpus(const Machine& machine, const Allowance& allowance, bool whole_node) {
  if (machine.masked_gpus) return *machine.masked_gpus;
  // Sites that hand out whole nodes often do not count their GPUs at all.
  if (!allowance.gpus || (allowance.gpus == 0 && whole_node)) return all_gpus(machine.cards);
  const int installed = machine.cards.count;
  return numbered(machine.cards,
                  installed > 0 ? std::min(installed, *allowance.gpus) : *allowance.gpus);
}

Hardware pretend_node(const Machine& machine, const Cores& usable, const Allowance& allowance) {
  // However many nodes share the machine, each can by default run a small pool or MPI program.
  constexpr int fewest_cores = 2;
  constexpr MiB least_memory_a_core = 1024;
  const int nodes = allowance.pretend_nodes;
  const int share = static_cast<int>(usable.size()) / nodes;
  const int count = allowance.cpus.value_or(nodes == 1 ? share : std::max(share, fewest_cores));
  std::vector<int> positions(count);
  for (int core = 0; core < count; ++core) positions[core] = allowance.position * count + core;

  Hardware hardware{.cores = round_robin(usable, positions)};
  hardware.memory = allowance.memory.value_or(
      std::min(machine.memory, std::max(machine.memory / nodes, count * least_memory_a_core)));
  hardware.memory_origin =
      allowance.memory ? "the memory given for each local node" : "a share of this machine";

  hardware.gpus = machine.masked_gpus.value_or(all_gpus(machine.cards));
  const auto real = std::exchange(hardware.gpus.devices, {});
  const int gpus = allowance.gpus.value_or(static_cast<int>(real.size()) / nodes);
  for (int gpu = 0; gpu < gpus; ++gpu) {
    hardware.gpus.devices.push_back(
        real.empty() ? std::to_string(gpu) : real[(allowance.position * gpus + gpu) % real.size()]);
  }
  return hardware;
}

}  // namespace

Hardware offer(const Machine& machine, const Allowance& allowance) {
  Cores cores = within(machine.cores, {machine.affinity.begin(), machine.affinity.end()});
  if (allowance.cpu_ids.empty()) keep_at_most(cores, machine.cpu_quota);
  if (allowance.pretend_nodes > 0) return pretend_node(machine, cores, allowance);

  if (!allowance.cpu_ids.empty()) cores = slurm_cores(machine, cores, allowance.cpu_ids);
  keep_at_most(cores, allowance.cpus);
  Hardware hardware{cores, machine.memory, machine.memory_origin,
                    job_gpus(machine, allowance, cores.size() >= machine.cores.size())};
  if (allowance.memory && *allowance.memory <= hardware.memory) {
    hardware.memory = *allowance.memory;
    hardware.memory_origin = "the job's allocation";
  }
  return hardware;
}

}  // namespace watchbill
