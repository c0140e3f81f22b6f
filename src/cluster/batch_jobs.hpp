// Reading the job that we are in from Slurm or PBS.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cluster/allocation.hpp"

namespace watchbill {

// What a batch system's tool prints, or nothing. One that is busy, or is not on the compute nodes,
// does not stop the run: the environment and the nodes' own limits still say what we may use.
std::string ask(std::vector<std::string> argv);

// One of the job's variables, or its first component's if it is heterogeneous. Empty if unset.
std::string slurm_variable(const std::string& name);

// The job in our environment. `details` is what `scontrol --details show job` printed, or empty if
// it could not be had. Throws Refusal.
Allocation slurm_job(const std::string& job, std::string_view details);

// `details` is what `qstat -f` printed, and `first_node` what pbsnodes did; either may be empty.
// Throws Refusal.
Allocation pbs_job(const std::string& job, const std::vector<std::string>& hosts,
                   std::string_view details, std::string_view first_node);

}  // namespace watchbill
