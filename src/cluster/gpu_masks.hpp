// Which GPUs a node offers, and the variables that show a process only its own.
#pragma once

#include <string>
#include <vector>

#include "base/command.hpp"

namespace watchbill {

struct Gpus {
  std::vector<std::string> devices;  // each as its vendor's mask would name it
};

// Shows exactly the devices at these positions, and none if there are none.
EnvironmentEdits gpu_mask(const Gpus& gpus, const std::vector<int>& granted);

}  // namespace watchbill
