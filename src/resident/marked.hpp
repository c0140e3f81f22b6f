// MPI ranks are not the resident's children. It knows them, and all that they start, by a variable
// in their environment.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace watchbill {

// This user's live processes whose marker has this value.
std::vector<pid_t> marked_processes(const std::string& marker);

}  // namespace watchbill
