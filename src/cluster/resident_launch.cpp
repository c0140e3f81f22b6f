#include "cluster/resident_launch.hpp"

#include "cluster/node_list.hpp"
#include "cluster/ranks.hpp"

namespace watchbill {
namespace {

// What makes one resident's death, or its node's, spare the others.
std::vector<std::string> survival_options(Launcher::Kind kind) {
  switch (kind) {
    case Launcher::Kind::srun:
      return {"--kill-on-bad-exit=0", "--no-kill", "--mpi=none", "--input=all",
              "--job-name=watchbill"};
    case Launcher::Kind::pals:
      return {"--no-abort-on-failure"};
    case Launcher::Kind::open_mpi:
      return {"--enable-recovery"};
    case Launcher::Kind::hydra:
      return {"-disable-auto-cleanup"};
  }
  return {};
}

}  // namespace

bool shares_input(const Allocation& allocation) {
  return allocation.system == Allocation::System::slurm;
}

Command resident_launch(const Allocation& allocation, const std::vector<std::string>& resident) {
  std::vector<HostTasks> hosts;
  hosts.reserve(allocation.nodes.size());
  for (const auto& node : allocation.nodes) hosts.push_back({node.name, 1});
  Command command = launch_on(allocation.launcher.value(), hosts, {});
  const auto options = survival_options(allocation.launcher->kind);
  command.argv.insert(command.argv.end(), options.begin(), options.end());
  command.argv.insert(command.argv.end(), resident.begin(), resident.end());
  return command;
}

NodeIdentity own_identity() { return {own_host(), own_rank()}; }

std::optional<NodeId> identify(const Allocation& allocation, const NodeIdentity& identity) {
  // Launchers need not number nodes in the order given, so the rank is the last resort.
  auto position = find_host(allocation.names(), identity.host);
  if (!position) position = identity.rank;
  if (!position || *position >= allocation.nodes.size()) return std::nullopt;
  return static_cast<NodeId>(*position);
}

}  // namespace watchbill
