// Starting one resident on each node of a batch job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/command.hpp"
#include "cluster/allocation.hpp"

namespace watchbill {

// Whether the launcher gives its standard input to every node. If not, the run's key goes in a file
// that only its owner can read.
bool shares_input(const Allocation& allocation);

// One launch, unless Slurm's nodes have different numbers of GPUs. Then each node that has any gets
// a launch of its own, because a step that asks for a total may be given fewer.
std::vector<Command> resident_launches(const Allocation& allocation,
                                       const std::vector<std::string>& resident);

// What the launcher and the host tell a resident about which node it is on.
struct NodeIdentity {
  std::string host;
  std::optional<std::size_t> rank;
  FIELDS(NodeIdentity, host, rank)
};

NodeIdentity own_identity();
std::optional<NodeId> identify(const Allocation& allocation, const NodeIdentity& identity);

}  // namespace watchbill
