#include "cluster/cgroups.hpp"

#include <algorithm>

#include "cluster/node_list.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

bool lists(std::string_view list, const std::string& controller) {
  return mentions(',' + std::string(list) + ',', ',' + controller + ',');
}

// Our group in the controller's v1 hierarchy, or with no controller, in the v2 hierarchy.
std::optional<Path> own_group(const Path& root, const std::string& controller) {
  for (const auto& line : fields_of(read_file(root / "proc/self/cgroup").value_or(""), "\n")) {
    const auto controllers = text_after(line, ":", ":");
    if (lists(controllers, controller)) return line.substr(line.find(':') + controllers.size() + 2);
  }
  return std::nullopt;
}

// The directories of our group and of all above it, in every hierarchy that may hold the
// controller.
std::vector<Path> groups_above_us(const Path& root, const std::string& controller) {
  std::vector<Path> groups;
  for (const auto& line : fields_of(read_file(root / "proc/self/mountinfo").value_or(""), "\n")) {
    const bool v2 = mentions(line, " - cgroup2 ");
    if (!v2 && !mentions(line, " - cgroup ")) continue;
    const auto mount = fields_of(line, " ");
    if (mount.size() < 5 || !(v2 || lists(mount.back(), controller))) continue;
    const auto group = own_group(root, v2 ? "" : controller);
    if (!group) continue;
    groups.push_back(root / Path(mount[4]).relative_path());
    // A container may have only a part of the tree mounted.
    for (const auto& part : group->lexically_relative(mount[3])) {
      if (part == ".." || part == ".") break;
      groups.push_back(groups.back() / part);
    }
  }
  return groups;
}

// Nothing for a file that is missing, or says "max" or "-1".
std::optional<std::int64_t> number_in(const Path& file, std::size_t field = 0) {
  const auto fields = fields_of(read_file(file).value_or(""));
  return field < fields.size() ? whole_number<std::int64_t>(fields[field]) : std::nullopt;
}

}  // namespace

std::optional<MemoryLimit> cgroup_memory_limit(const Path& root) {
  std::optional<MemoryLimit> smallest;
  for (const auto& group : groups_above_us(root, "memory")) {
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      const auto bytes = number_in(group / name);
      if (bytes && (!smallest || *bytes / bytes_per_mib < smallest->size)) {
        smallest = {*bytes / bytes_per_mib, group / name};
      }
    }
  }
  return smallest;
}

std::optional<int> cgroup_cpu_quota(const Path& root) {
  std::optional<int> smallest;
  const auto consider = [&](std::optional<std::int64_t> quota, std::optional<std::int64_t> period) {
    if (!(quota > 0 && period > 0)) return;
    const auto cpus = std::min<std::int64_t>((*quota - 1) / *period + 1, most_cpus);
    if (!smallest || cpus < *smallest) smallest = static_cast<int>(cpus);
  };
  for (const auto& group : groups_above_us(root, "cpu")) {
    consider(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1));
    consider(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"));
  }
  return smallest;
}

}  // namespace watchbill
