// Pools that know nothing of each other, on one workstation or login node, would all bind their
// workers to the first cores. So each claims the cores that it will use, and prefers unclaimed
// ones.
#pragma once

#include <vector>

#include "base/descriptor.hpp"
#include "cluster/hardware.hpp"

namespace watchbill {

// Moves up to `wanted` unclaimed cores to the front. They stay claimed while the result lives.
std::vector<Descriptor> claim_cores(std::vector<Core>& cores, std::size_t wanted);

}  // namespace watchbill
