// Running an MPI program on the cores and GPUs that its step was booked.
#pragma once

#include <string>
#include <vector>

#include "cluster/allocation.hpp"
#include "cluster/hardware.hpp"
#include "cluster/rank_table.hpp"
#include "wire/process_messages.hpp"

namespace watchbill {

// A step sends this on its link.
struct MpiRequest {
  std::vector<std::string> args;
  int tasks = 1;
  int cores_per_task = 1;
  int gpus = 0;  // in all
  Path directory;
  EnvironmentEdits environment;
  MESSAGE(MpiRequest, args, tasks, cores_per_task, gpus, directory, environment)
};

// A step's part of one node.
struct BookedNode {
  std::string name;
  const Hardware* hardware = nullptr;
  int tasks = 1;
  std::vector<int> cores;  // positions
  std::vector<int> gpus;   // positions
};

// Gives each rank its own cores, and its share of its node's GPUs. A launch may be narrower than
// its step's booking. Throws Refusal if it is wider.
std::vector<NodeRanks> place_ranks(const MpiRequest& request,
                                   const std::vector<BookedNode>& booked);

// [parallel] parallel_executable, or else the allocation's own launcher, or else mpiexec. May ask
// the batch system, so keep the answer. Throws Refusal.
Launcher find_mpi_launcher(const Allocation& allocation, const Json& settings);

// `wrapper` is watchbill-rank. Only one rank, on this machine, can do without a launcher.
Command mpi_launch(const std::optional<Launcher>& launcher, const Path& wrapper,
                   const RankTable& table, const MpiRequest& request);

}  // namespace watchbill
