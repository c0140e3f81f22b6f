// Counting the installed GPUs from their drivers' files.
#include <algorithm>

#include "cluster/gpu_masks.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

// The directory's entries that are named `stem` and then a number.
std::vector<Path> numbered_entries(const Path& directory, std::string_view stem) {
  std::vector<Path> entries;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(directory, absent)) {
    const auto name = entry.path().filename().string();
    if (name.starts_with(stem) && whole_number(name.substr(stem.size()))) {
      entries.push_back(entry.path());
    }
  }
  return entries;
}

GpuCards nvidia_cards(const Path& root) {
  return {GpuVendor::nvidia, static_cast<int>(numbered_entries(root / "dev", "nvidia").size())};
}

// The driver lists CPUs among its nodes too.
GpuCards amd_cards(const Path& root) {
  GpuCards cards{GpuVendor::amd};
  for (const auto& node : numbered_entries(root / "sys/class/kfd/kfd/topology/nodes", "")) {
    const auto properties = read_file(node / "properties").value_or("");
    if (whole_number(text_after(properties, "simd_count ")) > 0) ++cards.count;
  }
  return cards;
}

GpuCards intel_cards(const Path& root) {
  GpuCards cards{GpuVendor::intel};
  for (const auto& card : numbered_entries(root / "sys/class/drm", "card")) {
    if (!read_file(card / "device/vendor").value_or("").starts_with("0x8086")) continue;
    ++cards.count;
    // The xe driver lists tiles. i915 lists "graphics tiles", which on a card for display (PCI
    // class 0x0300) may be a media engine.
    auto tiles = numbered_entries(card / "device", "tile").size();
    if (tiles == 0 && !read_file(card / "device/class").value_or("").starts_with("0x0300")) {
      tiles = numbered_entries(card / "gt", "gt").size();
    }
    cards.tiles = std::max(cards.tiles, static_cast<int>(tiles));
  }
  return cards;
}

}  // namespace

// Where there are two makes, the later one here is the graphics built into the processor.
GpuCards find_gpu_cards(const Path& root) {
  for (const auto find : {nvidia_cards, amd_cards, intel_cards}) {
    if (const auto cards = find(root); cards.count > 0) return cards;
  }
  return {};
}

}  // namespace watchbill
