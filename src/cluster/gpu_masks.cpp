// A mask replaces the one before it and does not nest, so devices keep the names that our own mask
// gave them: the second device of "2,3" is "3".
#include "cluster/gpu_masks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cluster/text.hpp"

namespace watchbill {
namespace {

using Names = std::vector<std::string>;

constexpr auto cuda_mask = "CUDA_VISIBLE_DEVICES";
constexpr auto rocr_mask = "ROCR_VISIBLE_DEVICES";
constexpr auto hip_mask = "HIP_VISIBLE_DEVICES";
constexpr auto intel_mask = "ZE_AFFINITY_MASK";
constexpr auto intel_hierarchy = "ZE_FLAT_DEVICE_HIERARCHY";
constexpr auto intel_selector = "ONEAPI_DEVICE_SELECTOR";

void add_once(Names& names, const std::string& name) {
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
}

// CUDA and ROCm stop at the first entry that names no device, such as -1 or Slurm's NoDevFiles.
// With no driver in sight (`installed` is 0), any index is believed.
Names until_invalid(std::string_view mask, int installed) {
  Names names;
  for (const auto& entry : fields_of(mask, ", ")) {
    const auto number = whole_number(entry);
    const bool valid = number ? installed == 0 || *number < installed
                              : entry.starts_with("GPU-") || entry.starts_with("MIG-");
    if (!valid || std::ranges::find(names, entry) != names.end()) break;
    names.push_back(entry);
  }
  return names;
}

std::optional<Gpus> inherited_nvidia(const GpuCards& cards) {
  const auto mask = environment_value(cuda_mask);
  if (!mask) return std::nullopt;
  return Gpus{until_invalid(*mask, cards.count), GpuVendor::nvidia};
}

// HIP's mask, or failing that CUDA's, counts among the devices that ROCr's leaves.
std::optional<Gpus> inherited_amd(const GpuCards& cards) {
  const auto rocr = environment_value(rocr_mask);
  auto hip = environment_value(hip_mask);
  if (!hip) hip = environment_value(cuda_mask);
  if (!rocr && !hip) return std::nullopt;
  const Names outer = until_invalid(rocr ? *rocr : *hip, cards.count);
  // Slurm may write one list into every variable, meaning it once.
  if (!rocr || !hip || rocr == hip || outer.empty()) return Gpus{outer, GpuVendor::amd};
  Gpus gpus{{}, GpuVendor::amd};
  for (const auto& entry : until_invalid(*hip, static_cast<int>(outer.size()))) {
    const auto position = whole_number(entry);
    gpus.devices.push_back(position ? outer[*position] : entry);
  }
  return gpus;
}

// A tile is the unit that we hand out. Under COMPOSITE it is named "card.tile"; under FLAT and
// COMBINED, by its number on the node.
Gpus intel_tiles(const GpuCards& cards, const std::optional<std::string>& mask) {
  Gpus gpus{{}, GpuVendor::intel, environment_value(intel_hierarchy).value_or("")};
  if (gpus.hierarchy != "FLAT" && gpus.hierarchy != "COMBINED" && gpus.hierarchy != "COMPOSITE") {
    // FLAT is the driver's default on cards with tiles, but Slurm's masks count cards.
    const bool by_card = mask && (mentions(*mask, ".") || environment_value("SLURM_JOB_ID"));
    gpus.hierarchy = by_card ? "COMPOSITE" : "FLAT";
  }
  const bool composite = gpus.hierarchy == "COMPOSITE";
  const int count = composite ? cards.count : cards.count * cards.tiles;
  Names entries = fields_of(mask.value_or(""), ", ");
  for (int device = 0; !mask && device < count; ++device) entries.push_back(std::to_string(device));

  for (const auto& entry : entries) {
    const auto dot = entry.find('.');
    const auto device = whole_number(entry.substr(0, dot));
    constexpr int most_devices = 1024;
    if (!device || *device >= (count > 0 ? count : most_devices)) continue;
    if (dot != std::string::npos) {
      const auto tile = whole_number(entry.substr(dot + 1));
      if (composite && tile && (count == 0 || *tile < cards.tiles)) add_once(gpus.devices, entry);
    } else if (composite && cards.tiles > 1) {
      for (int tile = 0; tile < cards.tiles; ++tile) {
        add_once(gpus.devices, fmt::format("{}.{}", *device, tile));
      }
    } else {
      add_once(gpus.devices, entry);
    }
  }
  return gpus;
}

std::optional<Gpus> inherited_intel(const GpuCards& cards) {
  const auto mask = environment_value(intel_mask).value_or("");
  if (mask.empty() || mask == "default") return std::nullopt;  // both mean every device
  return intel_tiles(cards, mask);
}

// A selector such as "level_zero:0,1" counts among the masked devices, so under a new mask it would
// pick the wrong ones. One such as "level_zero:gpu" only picks a backend.
bool selects_by_number() {
  return environment_value(intel_selector).value_or("").find_first_of("0123456789") !=
         std::string::npos;
}

}  // namespace

std::optional<Gpus> inherited_gpus(const GpuCards& cards) {
  GpuVendor vendor = cards.vendor;
  if (cards.count == 0 && !environment_value(cuda_mask)) {
    vendor = environment_value(intel_mask) ? GpuVendor::intel : GpuVendor::amd;
  }
  if (vendor == GpuVendor::nvidia) return inherited_nvidia(cards);
  return vendor == GpuVendor::amd ? inherited_amd(cards) : inherited_intel(cards);
}

Gpus all_gpus(const GpuCards& cards) {
  if (cards.vendor == GpuVendor::intel) return intel_tiles(cards, std::nullopt);
  Gpus gpus{{}, cards.vendor};
  for (int card = 0; card < cards.count; ++card) gpus.devices.push_back(std::to_string(card));
  return gpus;
}

EnvironmentEdits gpu_mask(const Gpus& gpus, const std::vector<int>& granted) {
  EnvironmentEdits edits{{cuda_mask, {}},
                         {rocr_mask, {}},
                         {hip_mask, {}},
                         {intel_mask, {}},
                         {"GPU_DEVICE_ORDINAL", {}}};
  if (granted.empty()) {
    // Never an empty value, which to Intel's driver means every device.
    edits[cuda_mask] = edits[rocr_mask] = "-1";
    edits[intel_mask] = "9999";
    return edits;
  }
  Names names;
  for (const int position : granted) add_once(names, gpus.devices.at(position));
  const auto mask = fmt::to_string(fmt::join(names, ","));
  switch (gpus.vendor) {
    case GpuVendor::nvidia:
      edits[cuda_mask] = mask;
      break;
    case GpuVendor::amd:
      edits[rocr_mask] = mask;
      break;
    case GpuVendor::intel:
      edits[intel_mask] = mask;
      edits[intel_hierarchy] = gpus.hierarchy;
      if (selects_by_number()) edits[intel_selector] = std::nullopt;
  }
  return edits;
}

}  // namespace watchbill
