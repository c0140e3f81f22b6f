// What a batch system or a pretence gives one node. It travels to the node's resident as JSON.
#pragma once

#include <optional>
#include <vector>

#include "base/json.hpp"
#include "base/units.hpp"

namespace watchbill {

struct Allowance {
  std::optional<int> cpus;
  std::vector<int> cpu_ids;  // Slurm's, which count hardware threads core by core
  std::optional<MiB> memory;
  std::optional<int> gpus;
  int pretend_nodes = 0;  // if not 0, the amounts above hold whatever the machine has
  int position = 0;       // among the pretend nodes

  [[nodiscard]] Json json() const {
    return {{"cpus", or_null(cpus)}, {"cpu_ids", cpu_ids},   {"memory_mib", or_null(memory)},
            {"gpus", or_null(gpus)}, {"position", position}, {"pretend_nodes", pretend_nodes}};
  }

  static Allowance read(const Json& json) {
    return {
        .cpus = optional_field<int>(json, "cpus"),
        .cpu_ids = optional_field<std::vector<int>>(json, "cpu_ids").value_or(std::vector<int>{}),
        .memory = optional_field<MiB>(json, "memory_mib"),
        .gpus = optional_field<int>(json, "gpus"),
        .pretend_nodes = optional_field<int>(json, "pretend_nodes").value_or(0),
        .position = optional_field<int>(json, "position").value_or(0)};
  }
};

}  // namespace watchbill
