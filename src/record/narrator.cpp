#include "record/narrator.hpp"

#include <fmt/format.h>

#include "record/text.hpp"

namespace watchbill {

std::string describe_lease(const Json& lease_opened) {
  auto each = count_of(field(lease_opened, "cores_per_worker", 1), "core");
  if (const auto memory = optional_field<MiB>(lease_opened, "memory_per_worker_mib")) {
    each += " and " + format_size(*memory);
  }
  return fmt::format("{} (target {}, minimum {}) of {} each, {}, on {}",
                     count_of(field<int>(lease_opened, "workers"), "worker"),
                     field<int>(lease_opened, "target"), field<int>(lease_opened, "minimum"), each,
                     field<std::string>(lease_opened, "engine"),
                     some_of(field<std::vector<std::string>>(lease_opened, "nodes")));
}

std::string describe_mishap(std::string_view kind, const Json& fields) {
  const auto text = [&](const char* name) { return field<std::string>(fields, name); };
  if (kind == "node_lost") return fmt::format("lost node {}: {}", text("node"), text("reason"));
  if (kind == "worker_lost") {
    return fmt::format("{}: worker {} on {} {}", text("step"),
                       field<std::int64_t>(fields, "worker"), text("node"), text("detail"));
  }
  if (kind == "run_interrupted") return "stopping: " + text("reason");

  return {};
}

}  // namespace watchbill
