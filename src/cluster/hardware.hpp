// What one node really offers, as its resident finds it.
#pragma once

#include <string>
#include <vector>

#include "cluster/allowance.hpp"
#include "cluster/gpu_masks.hpp"

namespace watchbill {

struct Core {
  std::vector<int> cpus;  // its hardware threads, as sched_setaffinity numbers them
  int socket = 0;
  FIELDS(Core, cpus, socket)
};

struct Hardware {
  std::vector<Core> cores;  // physical; pretend cores may share one real CPU
  MiB memory = 0;
  std::string memory_origin;  // which limit was the smallest
  Gpus gpus;
  FIELDS(Hardware, cores, memory, memory_origin, gpus)
};

Hardware probe_hardware(const Allowance& allowance);

// The CPUs of the cores at these positions.
std::vector<int> cpus_of(const Hardware& hardware, const std::vector<int>& cores);

// Binds the calling process.
void bind_to(const std::vector<int>& cpus);

}  // namespace watchbill
