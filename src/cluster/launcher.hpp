// The program that starts processes on other nodes, and which dialect it speaks.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/command.hpp"

namespace watchbill {

struct Launcher {
  enum class Kind { srun, pals, open_mpi, hydra };
  Kind kind = Kind::srun;
  std::vector<std::string> words;   // the program, and any options that the user gave it
  std::pair<int, int> version;      // srun's only
  std::map<std::string, int> gpus;  // srun's only: the job's on each host, to be asked for by name

  [[nodiscard]] bool gpus_differ() const;
};

struct HostTasks {
  std::string host;
  int tasks = 1;
};

// Asks the program what it is. Throws Refusal.
Launcher find_launcher(std::vector<std::string> words);

// The start of a command that runs so many tasks on each host, unbound, with our environment,
// beside whatever else runs there. With no hosts' names, they run on this machine.
Command launch_on(const Launcher& launcher, const std::vector<HostTasks>& hosts,
                  const EnvironmentEdits& environment);

// Removes what a launch sets for its own tasks, which would mislead a launch or an MPI library
// below it.
EnvironmentEdits without_launch_variables();

}  // namespace watchbill
