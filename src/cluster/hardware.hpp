// What one node really offers, as its resident finds it.
#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/units.hpp"
#include "cluster/gpu_masks.hpp"

namespace watchbill {

struct Core {
  std::vector<int> cpus;  // its hardware threads, as sched_setaffinity numbers them
  int socket = 0;
};

struct Hardware {
  std::vector<Core> cores;  // physical; pretend cores may share one real CPU
  MiB memory = 0;
  std::string memory_origin;  // which limit was the smallest
  Gpus gpus;
};

// `allowance` is this node's AllocatedNode::allowance.
Hardware probe_hardware(const Json& allowance);

// The CPUs of the cores at these positions.
std::vector<int> cpus_of(const Hardware& hardware, const std::vector<int>& cores);

// Binds the calling process.
void bind_to(const std::vector<int>& cpus);

void to_json(Json& json, const Hardware& hardware);
void from_json(const Json& json, Hardware& hardware);

}  // namespace watchbill
