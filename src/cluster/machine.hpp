// This machine as the kernel shows it, and the part of it that an allowance leaves us.
#pragma once

#include <optional>
#include <vector>

#include "cluster/allowance.hpp"
#include "cluster/hardware.hpp"

namespace watchbill {

struct Machine {
  std::vector<Core> cores;    // all, ours or not, socket by socket
  std::vector<int> affinity;  // the CPUs that we may run on, sorted
  std::optional<int> cpu_quota;
  MiB memory = 0;
  std::string memory_origin;
  GpuCards cards;
  std::optional<Gpus> masked_gpus;
};

Machine read_machine();

Hardware offer(const Machine& machine, const Allowance& allowance);

}  // namespace watchbill
