#include "cluster/machine.hpp"

#include <hwloc.h>
#include <unistd.h>

#include <memory>

#include "base/descriptor.hpp"
#include "cluster/cgroups.hpp"

namespace watchbill {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// Only sockets, cores and threads. Caches and devices take most of the time of a full discovery,
// and the x86 backend would visit every CPU in turn.
Topology load_topology() {
  hwloc_topology_t topology = nullptr;
  checked(hwloc_topology_init(&topology), "starting hwloc");
  Topology owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_flags(
      topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                    HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
  checked(hwloc_topology_load(topology), "reading this machine's cores");
  return owner;
}

std::vector<int> members(hwloc_const_bitmap_t set) {
  std::vector<int> cpus;
  for (int cpu = hwloc_bitmap_first(set); cpu >= 0; cpu = hwloc_bitmap_next(set, cpu)) {
    cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

Machine read_machine() {
  Machine machine;
  const Topology owner = load_topology();
  hwloc_topology_t topology = owner.get();
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  for (auto* core = hwloc_get_obj_by_depth(topology, depth, 0); core != nullptr;
       core = core->next_cousin) {
    const auto* socket = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, core);
    machine.cores.push_back(
        {members(core->cpuset), socket != nullptr ? static_cast<int>(socket->logical_index) : 0});
  }
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> bound(hwloc_bitmap_alloc(),
                                                                            hwloc_bitmap_free);
  checked(hwloc_get_cpubind(topology, bound.get(), HWLOC_CPUBIND_THREAD), "reading our CPU mask");
  machine.affinity = members(bound.get());
  machine.cpu_quota = cgroup_cpu_quota("/");

  machine.memory = MiB{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE) / bytes_per_mib;
  machine.memory_origin = "the machine's memory";
  if (const auto limit = cgroup_memory_limit("/"); limit && limit->size < machine.memory) {
    machine.memory = limit->size;
    machine.memory_origin = limit->file.string();
  }
  machine.cards = find_gpu_cards("/");
  machine.masked_gpus = inherited_gpus(machine.cards);
  return machine;
}

Hardware probe_hardware(const Allowance& allowance) { return offer(read_machine(), allowance); }

}  // namespace watchbill
