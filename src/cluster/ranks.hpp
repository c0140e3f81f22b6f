// What a launcher tells each process that it starts about its place.
#pragma once

#include <optional>
#include <string>

namespace watchbill {

std::string own_host();               // Slurm's name for this node, or else the kernel's
std::optional<int> own_rank();        // in the whole launch
std::optional<int> own_local_rank();  // on this node

}  // namespace watchbill
