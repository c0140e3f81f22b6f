// Which GPUs a node offers, and the variables that show a process only its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/command.hpp"
#include "base/fields.hpp"

namespace watchbill {

enum class GpuVendor { nvidia, amd, intel };

struct Gpus {
  std::vector<std::string> devices;  // each as its vendor's mask would name it
  GpuVendor vendor = GpuVendor::nvidia;
  std::string hierarchy;  // Intel's ZE_FLAT_DEVICE_HIERARCHY, under which the names hold
  FIELDS(Gpus, devices, vendor, hierarchy)
};

// What is installed, whether or not it is ours.
struct GpuCards {
  GpuVendor vendor = GpuVendor::nvidia;
  int count = 0;
  int tiles = 1;  // on each
};

// Read from the drivers' files under `root`. Loading a GPU runtime would break it for every fork.
GpuCards find_gpu_cards(const Path& root);

// The devices that the masks in our environment leave us. Nothing if none is set.
std::optional<Gpus> inherited_gpus(const GpuCards& cards);

Gpus all_gpus(const GpuCards& cards);

// Shows exactly the devices at these positions, and none if there are none.
EnvironmentEdits gpu_mask(const Gpus& gpus, const std::vector<int>& granted);

}  // namespace watchbill
