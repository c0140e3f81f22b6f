#include "cluster/mpi_launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/refusal.hpp"
#include "cluster/batch_jobs.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

// Takes `wanted` from the nodes, first as far as `preferred` and then as far as `room`.
std::vector<int> fill(int wanted, const std::vector<int>& preferred, const std::vector<int>& room) {
  std::vector<int> taken(room.size());
  for (const auto* limits : {&preferred, &room}) {
    for (std::size_t node = 0; node < room.size(); ++node) {
      const int more = std::min(wanted, std::min((*limits)[node], room[node]) - taken[node]);
      taken[node] += more;
      wanted -= more;
    }
  }
  return taken;
}

int sum(const std::vector<int>& counts) { return std::reduce(counts.begin(), counts.end()); }

std::vector<int> tasks_by_node(const MpiRequest& request, const std::vector<BookedNode>& booked) {
  if (request.tasks < 1 || request.cores_per_task < 1 || request.args.empty()) {
    throw Refusal("an MPI launch needs a program, and at least one task of at least one core");
  }
  std::vector<int> preferred;
  std::vector<int> room;
  for (const auto& node : booked) {
    preferred.push_back(node.tasks);
    room.push_back(static_cast<int>(node.cores.size()) / request.cores_per_task);
  }
  if (sum(room) < request.tasks) {
    throw Refusal(fmt::format("the launch asks for {} of {}, but its step has room for {}",
                              count_of(request.tasks, "task"),
                              count_of(request.cores_per_task, "core"), sum(room)),
                  "raise the step's ntasks and cpus_per_task, or launch what it was granted");
  }
  return fill(request.tasks, preferred, room);
}

std::vector<int> gpus_by_node(int wanted, const std::vector<BookedNode>& booked,
                              const std::vector<int>& tasks) {
  std::vector<int> preferred;
  std::vector<int> room;
  for (std::size_t node = 0; node < booked.size(); ++node) {
    preferred.push_back(static_cast<int>(std::int64_t{wanted} * tasks[node] / sum(tasks)));
    room.push_back(tasks[node] > 0 ? static_cast<int>(booked[node].gpus.size()) : 0);
  }
  if (wanted < 0 || sum(room) < wanted) {
    throw Refusal(fmt::format("the launch asks for {}, but its step has {} where the ranks run",
                              count_of(wanted, "GPU"), sum(room)),
                  "raise the step's gpus, or launch what it was granted");
  }
  return fill(wanted, preferred, room);
}

// With no plugin, MPICH runs each rank as a one-rank job of its own and reports success. Empty if
// the site has chosen one, or may have: only its own word that it has none lets us choose.
std::string mpi_plugin(const Launcher& srun) {
  // An srun with no plugin sets this to "none" itself.
  auto chosen = environment_value("SLURM_MPI_TYPE").value_or("none");
  if (chosen != "none") return chosen;
  const auto config = ask({"scontrol", "show", "config"});
  const auto site = fields_of(text_after(config, "\nMpiDefault ", "\n"), " =");
  if (site.empty() || (site.front() != "none" && site.front() != "(null)")) return {};
  const auto offered = ask({srun.words.front(), "--mpi=list"});
  for (const char* plugin : {"pmix", "pmi2"}) {
    if (mentions(offered, plugin)) return plugin;
  }
  return {};
}

}  // namespace

std::vector<NodeRanks> place_ranks(const MpiRequest& request,
                                   const std::vector<BookedNode>& booked) {
  const auto tasks = tasks_by_node(request, booked);
  const auto gpus = gpus_by_node(request.gpus, booked, tasks);
  std::vector<NodeRanks> nodes;
  for (std::size_t at = 0; at < booked.size(); ++at) {
    if (tasks[at] == 0) continue;
    const BookedNode& node = booked[at];
    auto& ranks = nodes.emplace_back(NodeRanks{node.name, node.hardware->gpus, {}}).ranks;
    for (int rank = 0; rank < tasks[at]; ++rank) {
      const auto cores = node.cores.begin() + rank * request.cores_per_task;
      // With fewer GPUs than ranks, neighbours share one.
      const int first = rank * gpus[at] / tasks[at];
      const int last = std::min(gpus[at], std::max(first + 1, (rank + 1) * gpus[at] / tasks[at]));
      ranks.push_back({cpus_of(*node.hardware, {cores, cores + request.cores_per_task}),
                       {node.gpus.begin() + first, node.gpus.begin() + last}});
    }
  }
  return nodes;
}

Launcher find_mpi_launcher(const Allocation& allocation, const Json& settings) {
  auto words = setting_words(settings, "parallel_executable");
  const bool in_slurm = allocation.system == Allocation::System::slurm;
  // A config written for a Slurm machine still works there outside a job, and on a laptop.
  if (!in_slurm && !words.empty() && Path(words.front()).filename() == "srun") words.clear();
  if (words.empty()) words = {in_slurm ? "srun" : "mpiexec"};
  Launcher launcher = allocation.launcher_from(words);
  if (launcher.kind != Launcher::Kind::srun) return launcher;

  if (std::ranges::none_of(words, [](const auto& word) { return word.starts_with("--mpi"); })) {
    const auto named = setting_words(settings, "mpi");
    const auto plugin = named.empty() || named[0] == "auto" ? mpi_plugin(launcher) : named[0];
    if (!plugin.empty()) launcher.words.push_back("--mpi=" + plugin);
  }
  // The other ranks would otherwise wait for a dead one for ever.
  launcher.words.emplace_back("--kill-on-bad-exit=1");
  const auto names_gpus = [](const auto& word) {
    return word.starts_with("--gpus") || word.starts_with("--gres") || word.starts_with("-G");
  };
  if (launcher.version < std::pair{22, 5}) {
    // Steps cannot share GPUs, and the residents hold them all.
    launcher.words.emplace_back("--gres=none");
  } else if (std::ranges::none_of(words, names_gpus)) {
    launcher.gpus = allocation.gpus_by_name();
  }
  return launcher;
}

Command mpi_launch(const std::optional<Launcher>& launcher, const Path& wrapper,
                   const RankTable& table, const MpiRequest& request) {
  std::vector<HostTasks> hosts;
  hosts.reserve(table.nodes.size());
  for (const auto& node : table.nodes) {
    hosts.push_back({table.one_host ? "" : node.name, static_cast<int>(node.ranks.size())});
  }
  Command command{.environment = request.environment};
  if (launcher) {
    command = launch_on(*launcher, hosts, request.environment);
  } else {
    command.environment.merge(without_launch_variables());
  }
  if (request.gpus == 0) {
    // Sites turn these on for everyone, and MPICH then fails in a rank that sees no GPU.
    command.environment["MPICH_GPU_SUPPORT_ENABLED"] = "0";
    command.environment["MPIR_CVAR_ENABLE_GPU"] = "0";
  }
  command.directory = request.directory;
  command.argv.push_back(wrapper);
  const auto words = rank_arguments(table, request.args);
  command.argv.insert(command.argv.end(), words.begin(), words.end());
  return command;
}

}  // namespace watchbill
