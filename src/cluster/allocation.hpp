// The nodes that this run may use: a batch job's, this machine, or pretend ones on this machine.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "cluster/allowance.hpp"
#include "cluster/launcher.hpp"

namespace watchbill {

// Any of these makes a pretend allocation, with nodes named node0, node1 and so on.
struct Pretence {
  std::optional<int> nodes;
  std::optional<int> cores_per_node;
  std::optional<MiB> memory_per_node;
  std::optional<int> gpus_per_node;
  FIELDS(Pretence, nodes, cores_per_node, memory_per_node, gpus_per_node)
};

struct AllocatedNode {
  std::string name;
  Allowance allowance;
};

struct Allocation {
  enum class System { local, slurm, pbs, mpiexec };
  System system = System::local;
  std::string job;             // the batch system's id for it
  bool heterogeneous = false;  // if so, these are the nodes of the job's first component
  std::vector<AllocatedNode> nodes;
  std::optional<NodeId> own_node;  // unset on a login node
  std::optional<Seconds> time_left;
  std::optional<Launcher> launcher;  // of residents; with none, we fork them

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] std::map<std::string, int> gpus_by_name() const;

  // `find_launcher`, with what any launch needs in order to reach these nodes. Throws Refusal.
  [[nodiscard]] Launcher launcher_from(std::vector<std::string> words) const;
};

// A [parallel] option's words; none if it is unset.
std::vector<std::string> setting_words(const Json& settings, const char* name);

// `settings` is the plan's. The batch system is asked here and nowhere else. Throws Refusal.
Allocation read_allocation(const Pretence& pretence, const Json& settings);

}  // namespace watchbill
