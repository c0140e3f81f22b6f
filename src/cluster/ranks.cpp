#include "cluster/ranks.hpp"

#include "base/command.hpp"
#include "base/host.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

// Slurm's variables are listed last, since an mpiexec may start its own daemons with srun.
std::optional<int> first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const auto value = environment_value(name)) return whole_number(*value);
  }
  return std::nullopt;
}

}  // namespace

std::string own_host() { return environment_value("SLURMD_NODENAME").value_or(host_name()); }

std::optional<int> own_rank() {
  return first_set({"OMPI_COMM_WORLD_RANK", "PALS_RANKID", "PMI_RANK", "SLURM_PROCID"});
}

std::optional<int> own_local_rank() {
  return first_set(
      {"OMPI_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID", "MPI_LOCALRANKID", "SLURM_LOCALID"});
}

}  // namespace watchbill
