// Where each rank of a launch is to run. Launchers take one list of CPU masks for all nodes, so the
// table goes to watchbill-rank instead, which wraps each rank and looks up its own row.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cluster/gpu_masks.hpp"

namespace watchbill {

// Set in every rank, and so in all that it starts, for residents to find them by.
inline constexpr auto rank_marker = "WATCHBILL_RANK_OF";
inline std::string rank_mark(const std::string& launch, const std::string& node) {
  return launch + '/' + node;
}

struct RankPlace {
  std::vector<int> cpus;
  std::vector<int> gpus;  // positions
  FIELDS(RankPlace, cpus, gpus)
  bool operator==(const RankPlace&) const = default;
};

struct NodeRanks {
  std::string name;
  Gpus gpus;
  std::vector<RankPlace> ranks;
};

struct RankTable {
  std::string launch;     // unique among all runs that may share a node
  bool one_host = false;  // the nodes are all this machine
  std::vector<NodeRanks> nodes;
};

// watchbill-rank's command line.
std::vector<std::string> rank_arguments(const RankTable& table,
                                        const std::vector<std::string>& program);

struct OwnRank {
  std::vector<int> cpus;
  EnvironmentEdits environment;
  std::vector<std::string> program;
};

// This process's row, from that command line and the launcher's variables. Throws if it has none.
OwnRank find_own_rank(const std::vector<std::string>& arguments);

}  // namespace watchbill
