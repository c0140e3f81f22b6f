#include "cluster/resident_launch.hpp"

#include "cluster/node_list.hpp"
#include "cluster/ranks.hpp"

namespace watchbill {
namespace {

// What makes one resident's death, or its node's, spare the others.
std::vector<std::string> survival_options(const Launcher& launcher) {
  switch (launcher.kind) {
    case Launcher::Kind::srun: {
      std::vector<std::string> words{"--kill-on-bad-exit=0", "--no-kill", "--mpi=none",
                                     "--input=all", "--job-name=watchbill"};
      if (launcher.version >= std::pair{24, 11}) words.emplace_back("--oom-kill-step=0");
      return words;
    }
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

std::vector<Command> resident_launches(const Allocation& allocation,
                                       const std::vector<std::string>& resident) {
  const Launcher& launcher = allocation.launcher.value();
  const bool apart = launcher.kind == Launcher::Kind::srun && launcher.gpus_differ();
  std::map<std::string, std::vector<HostTasks>> groups;
  for (const auto& node : allocation.nodes) {
    groups[apart && node.allowance.gpus > 0 ? node.name : ""].push_back({node.name, 1});
  }
  const auto options = survival_options(launcher);
  std::vector<Command> commands;
  for (const auto& [name, hosts] : groups) {
    auto& argv = commands.emplace_back(launch_on(launcher, hosts, {})).argv;
    argv.insert(argv.end(), options.begin(), options.end());
    argv.insert(argv.end(), resident.begin(), resident.end());
  }
  return commands;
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
