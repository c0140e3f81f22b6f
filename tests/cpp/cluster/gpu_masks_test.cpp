// Each vendor's reading of its masks is written out here, from its documentation and source, so
// that a test can ask what a process would really see.
#include "cluster/gpu_masks.hpp"

#include <gmock/gmock.h>

#include <sstream>

#include "cluster/surroundings.hpp"

namespace watchbill {
namespace {

using Seen = std::vector<std::string>;

Seen entries(const std::string& mask) {
  Seen found;
  std::istringstream stream(mask);
  for (std::string entry; std::getline(stream, entry, ',');) found.push_back(entry);
  return found;
}

// CUDA, ROCr and HIP: an index or a UUID, up to the first entry that is neither.
Seen filter(const Seen& devices, const std::optional<std::string>& mask) {
  if (!mask) return devices;
  Seen seen;
  for (const auto& entry : entries(*mask)) {
    std::size_t at = 0;
    while (at < devices.size() && entry != std::to_string(at) && entry != devices[at]) ++at;
    if (at == devices.size()) break;
    seen.push_back(devices[at]);
  }
  return seen;
}

const Seen installed{"GPU-a", "GPU-b", "GPU-c", "GPU-d"};

Seen cuda_sees() { return filter(installed, environment_value("CUDA_VISIBLE_DEVICES")); }

Seen hip_sees() {
  const auto hip = environment_value("HIP_VISIBLE_DEVICES");
  return filter(filter(installed, environment_value("ROCR_VISIBLE_DEVICES")),
                hip ? hip : environment_value("CUDA_VISIBLE_DEVICES"));
}

// Four cards of two tiles. An entry that names nothing is skipped, and an empty mask hides nothing.
Seen level_zero_sees() {
  const auto mask = entries(environment_value("ZE_AFFINITY_MASK").value_or(""));
  const bool composite = environment_value("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE";
  const auto named = [&](const std::string& name) { return std::ranges::count(mask, name) > 0; };
  Seen seen;
  for (int tile = 0; tile < 8; ++tile) {
    const auto card = std::to_string(tile / 2);
    const auto name = card + '.' + std::to_string(tile % 2);
    if (mask.empty() || (composite ? named(card) || named(name) : named(std::to_string(tile)))) {
      seen.push_back(name);
    }
  }
  return seen;
}

struct Case {
  const char* name;
  GpuVendor vendor;
  EnvironmentEdits inherited;
  Seen ours;
};

void PrintTo(const Case& tried, std::ostream* out) { *out << tried.name; }

class Masks : public Surroundings, public testing::WithParamInterface<Case> {};

TEST_P(Masks, ShowEachProcessExactlyItsDevices) {
  const Case& tried = GetParam();
  const auto sees =
      std::array{cuda_sees, hip_sees, level_zero_sees}[static_cast<int>(tried.vendor)];
  set(tried.inherited);
  const GpuCards cards{tried.vendor, 4, tried.vendor == GpuVendor::intel ? 2 : 1};
  const Gpus gpus = inherited_gpus(cards).value_or(all_gpus(cards));
  ASSERT_EQ(gpus.devices.size(), tried.ours.size());

  for (unsigned subset = 0; subset < 1U << tried.ours.size(); ++subset) {
    std::vector<int> granted;
    Seen expected;
    for (int position = 0; position < std::ssize(tried.ours); ++position) {
      if ((subset >> position & 1U) == 0) continue;
      granted.push_back(position);
      expected.push_back(tried.ours[position]);
    }
    set(tried.inherited);
    set(gpu_mask(gpus, granted));
    EXPECT_EQ(sees(), expected);
  }
}

using enum GpuVendor;
constexpr auto cuda = "CUDA_VISIBLE_DEVICES";
constexpr auto rocr = "ROCR_VISIBLE_DEVICES";
constexpr auto ze = "ZE_AFFINITY_MASK";
constexpr auto hierarchy = "ZE_FLAT_DEVICE_HIERARCHY";
const Seen tiles{"0.0", "0.1", "1.0", "1.1", "2.0", "2.1", "3.0", "3.1"};

const Case cases[] = {
    {"NvidiaUnmasked", nvidia, {}, installed},
    {"NvidiaSparse", nvidia, {{cuda, "3,1"}}, {"GPU-d", "GPU-b"}},
    {"NvidiaUuids", nvidia, {{cuda, "GPU-c,GPU-a"}}, {"GPU-c", "GPU-a"}},
    {"NvidiaNoDevFiles", nvidia, {{cuda, "NoDevFiles"}}, {}},
    {"NvidiaEmpty", nvidia, {{cuda, ""}}, {}},
    {"NvidiaCutShort", nvidia, {{cuda, "2,9,1"}}, {"GPU-c"}},
    {"AmdUnmasked", amd, {}, installed},
    {"AmdOneListInEveryVariable", amd, {{rocr, "1,3"}, {cuda, "1,3"}}, {"GPU-b", "GPU-d"}},
    {"AmdNested", amd, {{rocr, "1,2,3"}, {"HIP_VISIBLE_DEVICES", "2,0"}}, {"GPU-d", "GPU-b"}},
    {"AmdUuids", amd, {{rocr, "GPU-d,GPU-b"}}, {"GPU-d", "GPU-b"}},
    {"AmdByCudasVariable", amd, {{cuda, "2"}}, {"GPU-c"}},
    {"AmdNoDevFiles", amd, {{rocr, "NoDevFiles"}}, {}},
    {"IntelUnmasked", intel, {}, tiles},
    {"IntelEmptyMeansAll", intel, {{ze, ""}, {hierarchy, "COMPOSITE"}}, tiles},
    {"IntelCardsAndTiles", intel, {{ze, "1,3.1"}, {hierarchy, "COMPOSITE"}}, {"1.0", "1.1", "3.1"}},
    {"IntelFlat", intel, {{ze, "1,4,0.1,90"}, {hierarchy, "FLAT"}}, {"0.1", "2.0"}},
    {"IntelCardsFromSlurm", intel, {{ze, "2"}, {"SLURM_JOB_ID", "7"}}, {"2.0", "2.1"}},
    {"IntelNoDevFiles", intel, {{ze, "NoDevFiles"}}, {}},
};

INSTANTIATE_TEST_SUITE_P(Inherited, Masks, testing::ValuesIn(cases),
                         testing::PrintToStringParamName());

using Cards = Surroundings;

TEST_F(Cards, AreCountedFromTheDriversFiles) {
  const auto found = [&] {
    const auto cards = find_gpu_cards(root);
    return std::tuple{cards.vendor, cards.count, cards.tiles};
  };
  EXPECT_EQ(find_gpu_cards(root).count, 0);
  write("sys/class/drm/card0/device/vendor", "0x1a03\n");  // the management console
  write("sys/class/drm/card1/device/vendor", "0x8086\n");
  write("sys/class/drm/card1/device/class", "0x038000\n");
  for (const char* tile : {"gt0", "gt1"}) write(Path("sys/class/drm/card1/gt") / tile / "id", "");
  EXPECT_EQ(found(), std::tuple(intel, 1, 2));
  write("sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0\n");
  write("sys/class/kfd/kfd/topology/nodes/1/properties", "cpu_cores_count 0\nsimd_count 440\n");
  EXPECT_EQ(found(), std::tuple(amd, 1, 1));
  for (const char* name : {"nvidia0", "nvidia2", "nvidiactl"}) write(Path("dev") / name, "");
  EXPECT_EQ(found(), std::tuple(nvidia, 2, 1));
}

}  // namespace
}  // namespace watchbill
