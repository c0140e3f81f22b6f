#include "cluster/allocation.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/host.hpp"
#include "base/refusal.hpp"
#include "cluster/batch_jobs.hpp"
#include "cluster/node_list.hpp"
#include "cluster/resident_launch.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

using System = Allocation::System;

void require_within(const std::optional<MiB>& amount, MiB least, MiB most, const char* option) {
  if (!amount || (least <= *amount && *amount <= most)) return;
  throw Refusal(fmt::format("{} is {}", option, *amount),
                fmt::format("give a number from {} to {}", least, most));
}

Allocation pretend(const Pretence& pretence) {
  require_within(pretence.nodes, 1, 1024, "the number of local nodes");
  require_within(pretence.cores_per_node, 1, most_cpus, "the number of cores per node");
  require_within(pretence.memory_per_node, 1, MiB{1} << 30, "the memory per node, in MiB,");
  require_within(pretence.gpus_per_node, 0, 1024, "the number of GPUs per node");
  Allowance allowance{.cpus = pretence.cores_per_node,
                      .memory = pretence.memory_per_node,
                      .gpus = pretence.gpus_per_node,
                      .pretend_nodes = pretence.nodes.value_or(1)};
  Allocation allocation{.own_node = NodeId{0}};
  for (; allowance.position < allowance.pretend_nodes; ++allowance.position) {
    allocation.nodes.push_back({fmt::format("node{}", allowance.position), allowance});
  }
  return allocation;
}

std::vector<std::string> read_hosts(const Path& path) {
  constexpr std::uintmax_t largest = 256 * bytes_per_mib;  // PBS writes a line for each rank
  std::error_code unknown;
  if (const auto size = std::filesystem::file_size(path, unknown); unknown || size > largest) {
    throw Refusal(fmt::format("cannot read the host file {}: {}", path.string(),
                              unknown ? unknown.message() : "it is larger than 256 MiB"),
                  "check PBS_NODEFILE or [parallel] hostfile");
  }
  const auto contents = read_file(path);
  if (!contents) {
    throw Refusal(fmt::format("cannot read the host file {}: {}", path.string(), strerror(errno)));
  }
  return hosts_in_file(*contents);
}

Allocation listed_hosts(const Json& settings) {
  const auto file = optional_field<std::string>(settings, "hostfile").value_or("");
  if (file.empty()) {
    throw Refusal("[parallel] system is mpiexec, but no hosts are given",
                  "set [parallel] hostfile to a file with one host on each line");
  }
  Allocation allocation{.system = System::mpiexec};
  for (const auto& host : read_hosts(file)) allocation.nodes.push_back({host, Allowance{}});
  return allocation;
}

std::string named_system(const Json& settings) {
  const auto words = setting_words(settings, "system");
  return words.empty() ? "auto" : words.front();
}

System choose_system(const Json& settings) {
  const auto named = named_system(settings);
  if (named == "mpiexec") return System::mpiexec;
  if (named == "local" || named == "single_node" || named == "login") return System::local;
  if (named != "auto" && named != "slurm" && named != "pbs") {
    throw Refusal(fmt::format("[parallel] system is '{:.60}'", named),
                  "choose auto, slurm, pbs, mpiexec or single_node");
  }
  // A resident removes the node lists, so a run or a pool started inside a step stays on its cores.
  const auto set = [](const char* name) { return !environment_value(name).value_or("").empty(); };
  if (named != "pbs" && set("SLURM_JOB_ID") && !slurm_variable("SLURM_JOB_NODELIST").empty())
    return System::slurm;
  if (named != "slurm" && set("PBS_JOBID") && set("PBS_NODEFILE")) return System::pbs;
  return System::local;
}

// Outside a job, a machine whose config names a batch system is a login node, and is shared.
Allocation this_machine(const Json& settings) {
  Allowance allowance;
  const auto system = named_system(settings);
  const auto cores = setting_words(settings, "login_cores");
  if (!cores.empty() && (system == "login" || system == "slurm" || system == "pbs")) {
    allowance.cpus = whole_number(cores.front());
    if (!(allowance.cpus > 0)) {
      throw Refusal(fmt::format("[parallel] login_cores is '{:.60}'", cores.front()),
                    "give a whole number above 0");
    }
  }
  return {.nodes = {{host_name(), allowance}}, .own_node = NodeId{0}};
}

Allocation read_job(System system, const Json& settings) {
  if (system == System::mpiexec) return listed_hosts(settings);
  if (system == System::slurm) {
    const auto job = *environment_value("SLURM_JOB_ID");
    return slurm_job(job, ask({"scontrol", "--details", "show", "job", job}));
  }
  const auto job = *environment_value("PBS_JOBID");
  const auto hosts = read_hosts(*environment_value("PBS_NODEFILE"));
  if (hosts.empty()) return {};
  return pbs_job(job, hosts, ask({"qstat", "-f", job}),
                 ask({"pbsnodes", hosts.front().substr(0, hosts.front().find('.'))}));
}

}  // namespace

std::string ask(std::vector<std::string> argv) {
  constexpr Seconds patience = 20;
  try {
    return capture({.argv = std::move(argv)}, patience).output;
  } catch (const Refusal&) {
    return {};
  }
}

std::vector<std::string> Allocation::names() const {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const auto& node : nodes) names.push_back(node.name);
  return names;
}

std::map<std::string, int> Allocation::gpus_by_name() const {
  std::map<std::string, int> gpus;
  for (const auto& node : nodes) gpus[node.name] = node.allowance.gpus.value_or(0);
  return gpus;
}

Launcher Allocation::launcher_from(std::vector<std::string> words) const {
  Launcher found = find_launcher(std::move(words));
  if (heterogeneous && found.kind == Launcher::Kind::srun)
    found.words.emplace_back("--het-group=0");
  return found;
}

std::vector<std::string> setting_words(const Json& settings, const char* name) {
  return fields_of(optional_field<std::string>(settings, name).value_or(""));
}

Allocation read_allocation(const Pretence& pretence, const Json& settings) {
  if (pretence.nodes || pretence.cores_per_node || pretence.memory_per_node ||
      pretence.gpus_per_node) {
    return pretend(pretence);
  }
  const System system = choose_system(settings);
  if (system == System::local) return this_machine(settings);
  Allocation allocation = read_job(system, settings);
  if (allocation.nodes.empty()) {
    throw Refusal("the allocation lists no nodes",
                  "check SLURM_JOB_NODELIST, PBS_NODEFILE or [parallel] hostfile");
  }
  NodeIdentity identity = own_identity();
  identity.rank.reset();  // of some other launch
  allocation.own_node = identify(allocation, identity);

  // A job of one node needs no launcher and no port, if we are inside it. salloc's command may be
  // on the job's node and yet outside the job.
  const bool inside = system != System::slurm || environment_value("SLURMD_NODENAME");
  if (allocation.nodes.size() == 1 && allocation.own_node && inside) return allocation;

  // The user's options to the launcher are meant for MPI programs, not for residents.
  const auto configured = setting_words(settings, "parallel_executable");
  const auto program = configured.empty() ? "mpiexec" : configured.front();
  allocation.launcher = allocation.launcher_from({system == System::slurm ? "srun" : program});
  allocation.launcher->gpus = allocation.gpus_by_name();
  return allocation;
}

}  // namespace watchbill
