// What a batch system or a pretence gives one node.
#pragma once

#include <optional>
#include <vector>

#include "base/fields.hpp"
#include "base/units.hpp"

namespace watchbill {

struct Allowance {
  std::optional<int> cpus;
  std::vector<int> cpu_ids;  // Slurm's, which count hardware threads core by core
  std::optional<MiB> memory;
  std::optional<int> gpus;
  int pretend_nodes = 0;  // if not 0, the amounts above hold whatever the machine has
  int position = 0;       // among the pretend nodes
  FIELDS(Allowance, cpus, cpu_ids, memory, gpus, pretend_nodes, position)
};

}  // namespace watchbill
