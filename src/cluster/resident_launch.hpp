// Starting one resident on each node of a batch job, with one launch.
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

Command resident_launch(const Allocation& allocation, const std::vector<std::string>& resident);

// What the launcher and the host tell a resident about which node it is on.
struct NodeIdentity {
  std::string host;
  std::optional<std::size_t> rank;
  FIELDS(NodeIdentity, host, rank)
};

NodeIdentity own_identity();
std::optional<NodeId> identify(const Allocation& allocation, const NodeIdentity& identity);

}  // namespace watchbill
