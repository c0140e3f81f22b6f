// What nodes hold, and the parts of them that steps and workers are given.
#pragma once

#include <string>
#include <vector>

#include "base/ids.hpp"
#include "base/units.hpp"

namespace watchbill {

struct Capacity {
  std::string name;
  std::vector<int> core_sockets;  // the socket of each core; a core is known by its position here
  MiB memory = 0;
  int gpus = 0;
};

// A part of one node.
struct Share {
  NodeId node{};
  int tasks = 1;           // MPI ranks here, which divide the cores evenly, in order
  std::vector<int> cores;  // positions among the node's cores
  std::vector<int> gpus;   // positions among the node's GPUs
  MiB memory = 0;          // a limit if the step declared memory, else only its cores' share
  bool operator==(const Share&) const = default;
};

// The step's own process runs on the first share. Only an MPI step has several, and a lease with an
// outside driver has none.
using Placement = std::vector<Share>;

}  // namespace watchbill
