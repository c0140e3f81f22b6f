#include "cluster/launcher.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/refusal.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

using Words = std::vector<std::string>;

std::set<std::string> variable_names() {
  std::set<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    names.emplace(text.substr(0, text.find('=')));
  }
  return names;
}

bool set_by_launch(std::string_view name) {
  // Users tune MPI through other variables with the same stems, and those must get through.
  static constexpr std::array stems{"SLURM",
                                    "SRUN_",
                                    "PMIX_",
                                    "PMI_RANK",
                                    "PMI_SIZE",
                                    "PMI_FD",
                                    "PMI_ID",
                                    "PMI_JOBID",
                                    "PMI_PORT",
                                    "PMI_CONTROL_PORT",
                                    "PMI_SHARED_SECRET",
                                    "PMI_LOCAL_",
                                    "PMI_UNIVERSE_SIZE",
                                    "MPI_LOCAL",
                                    "PALS_RANKID",
                                    "PALS_LOCAL_",
                                    "PALS_NODEID",
                                    "PALS_AP",
                                    "PALS_SPOOL_DIR",
                                    "PALS_DEPTH",
                                    "PBS_NODEFILE",
                                    "OMPI_COMM_WORLD_",
                                    "OMPI_UNIVERSE_SIZE",
                                    "OMPI_MCA_orte_",
                                    "OMPI_MCA_ess",
                                    "OMPI_MCA_pmix",
                                    "OMPI_APP_CTX_",
                                    "OMPI_NUM_APP_CTX",
                                    "OMPI_FIRST_RANKS"};
  static constexpr std::array kept{
      "SLURM_JOB_ID",          "SLURM_CONF",    "SLURM_JWT", "SLURM_STEPMGR",
      "SLURM_WORKING_CLUSTER", "SLURM_NETWORK", "PMIX_MCA_"};
  const auto starts = [&](const char* stem) { return name.starts_with(stem); };
  return std::ranges::any_of(stems, starts) && std::ranges::none_of(kept, starts);
}

// A launch's hosts in the forms that launchers take them.
struct Layout {
  explicit Layout(const std::vector<HostTasks>& hosts) : first_tasks(hosts.front().tasks) {
    for (const auto& [host, count] : hosts) {
      even = even && count == first_tasks;
      tasks += count;
      if (host.empty()) continue;
      names.push_back(host);
      with_slots.push_back(fmt::format("{}:{}", host, count));
      one_a_task.insert(one_a_task.end(), count, host);
    }
  }

  int first_tasks;
  int tasks = 0;
  bool even = true;
  Words names, with_slots, one_a_task;
};

std::string listed(const Words& words) { return fmt::to_string(fmt::join(words, ",")); }

// A step that names no GPUs copies the job's request. If that was for each task, or for the whole
// job, it gives the step too few or too many. --gres is the form that every select plugin takes,
// but Slurm refuses it in a job whose nodes differ.
Words srun_gpu_options(const Launcher& srun, const Layout& layout) {
  int total = 0;
  for (const auto& name : layout.names) {
    const auto found = srun.gpus.find(name);
    if (found == srun.gpus.end() || found->second == 0) return {};
    total += found->second;
  }
  if (total == 0) return {};
  if (srun.gpus_differ()) return {fmt::format("--gpus={}", total)};
  return {fmt::format("--gres=gpu:{}", srun.gpus.begin()->second)};
}

Words srun_options(const Launcher& srun, const Layout& layout) {
  // Never --exact or -c: Slurm would then choose the cores. --mem=0 claims none of the job's memory
  // from other steps, which --overlap alone does only from 22.05.
  Words words{fmt::format("--ntasks={}", layout.tasks), "--mem=0", "--cpu-bind=none",
              "--export=ALL", "--wait=0"};
  if (srun.version >= std::pair{20, 11}) words.emplace_back("--overlap");
  std::ranges::copy(srun_gpu_options(srun, layout), std::back_inserter(words));
  if (layout.even) {
    words.insert(words.end(), {fmt::format("--nodes={}", layout.names.size()),
                               fmt::format("--ntasks-per-node={}", layout.first_tasks),
                               "--nodelist=" + listed(layout.names)});
  } else {
    words.insert(words.end(),
                 {"--distribution=arbitrary", "--nodelist=" + listed(layout.one_a_task)});
  }
  return words;
}

Words pals_options(const Layout& layout) {
  // PALS would otherwise copy the program to each node, away from the files that it finds beside
  // it.
  Words words{"--no-transfer", "--cpu-bind", "none", "-n", std::to_string(layout.tasks)};
  if (layout.names.empty()) return words;
  words.insert(words.end(), {"--ppn", std::to_string(layout.even ? layout.first_tasks : 1),
                             "--hosts", listed(layout.even ? layout.names : layout.one_a_task)});
  return words;
}

Words hydra_options(const Layout& layout) {
  Words words{"-n", std::to_string(layout.tasks), "-bind-to", "none"};
  if (!layout.names.empty()) words.insert(words.end(), {"-hosts", listed(layout.with_slots)});
  return words;
}

Words open_mpi_options(const Layout& layout, const EnvironmentEdits& environment) {
  Words words{"-n", std::to_string(layout.tasks), "--bind-to", "none", "--oversubscribe"};
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");  // as in most containers
  if (layout.names.empty()) return words;
  words.insert(words.end(), {"--host", listed(layout.with_slots)});
  // Alone among the launchers, it sends other nodes only the variables that it is told to.
  auto names = variable_names();
  for (const auto& [name, value] : environment) {
    if (value) {
      names.insert(name);
    } else {
      names.erase(name);
    }
  }
  for (const auto& name : names) {
    if (!set_by_launch(name) && name != "HOSTNAME") words.insert(words.end(), {"-x", name});
  }
  return words;
}

}  // namespace

bool Launcher::gpus_differ() const {
  return std::ranges::any_of(
      gpus, [this](const auto& host) { return host.second != gpus.begin()->second; });
}

Launcher find_launcher(std::vector<std::string> words) {
  constexpr Seconds patience = 30;
  const auto said = capture({.argv = {words.at(0), "--version"}}, patience).output;
  Launcher launcher{.words = std::move(words)};
  if (const auto at = said.find("slurm"); at != std::string::npos && !mentions(said, "HYDRA")) {
    const auto parts = fields_of(text_after(said.substr(at), " "), ".");
    if (parts.size() >= 2 && whole_number(parts[0]) && whole_number(parts[1])) {
      launcher.version = {*whole_number(parts[0]), *whole_number(parts[1])};
      return launcher;
    }
  }
  if (mentions(said, "Open MPI") || mentions(said, "OpenRTE")) {
    launcher.kind = Launcher::Kind::open_mpi;
  } else if (mentions(said, "HYDRA") || mentions(said, "Intel(R) MPI")) {
    launcher.kind = Launcher::Kind::hydra;
  } else if (mentions(said, "mpiexec version ") || mentions(said, "mpirun version ")) {
    launcher.kind = Launcher::Kind::pals;
  } else {
    throw Refusal(fmt::format("'{}' is not a launcher that watchbill knows; its --version says: "
                              "{:.200}",
                              launcher.words[0], said.substr(0, said.find('\n'))),
                  "set [parallel] parallel_executable to srun, or to the mpiexec of PALS, "
                  "Open MPI, MPICH or Intel MPI");
  }
  return launcher;
}

Command launch_on(const Launcher& launcher, const std::vector<HostTasks>& hosts,
                  const EnvironmentEdits& environment) {
  const Layout layout(hosts);
  Command command{.argv = launcher.words, .environment = environment};
  // An mpiexec that is to reach other nodes needs the batch system's variables to get there.
  if (launcher.kind == Launcher::Kind::srun || layout.names.empty()) {
    command.environment.merge(without_launch_variables());
  }
  Words options;
  switch (launcher.kind) {
    case Launcher::Kind::srun:
      options = srun_options(launcher, layout);
      break;
    case Launcher::Kind::pals:
      options = pals_options(layout);
      break;
    case Launcher::Kind::hydra:
      options = hydra_options(layout);
      break;
    case Launcher::Kind::open_mpi:
      options = open_mpi_options(layout, environment);
      break;
  }
  command.argv.insert(command.argv.end(), options.begin(), options.end());
  return command;
}

EnvironmentEdits without_launch_variables() {
  EnvironmentEdits edits;
  for (const auto& name : variable_names()) {
    if (set_by_launch(name)) edits[name] = std::nullopt;
  }
  return edits;
}

}  // namespace watchbill
