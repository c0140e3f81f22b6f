// The limits that control groups, v1 or v2, put on this process.
#pragma once

#include <optional>

#include "base/files.hpp"
#include "base/units.hpp"

namespace watchbill {

struct MemoryLimit {
  MiB size = 0;
  Path file;  // where it is set
};

// Each is the smallest from our own group up to the top. `root` is "/" but in tests.
std::optional<MemoryLimit> cgroup_memory_limit(const Path& root);
std::optional<int> cgroup_cpu_quota(const Path& root);  // in CPUs, rounded up

}  // namespace watchbill
