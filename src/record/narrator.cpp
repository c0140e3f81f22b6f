#include "record/narrator.hpp"

#include <fmt/format.h>

#include "record/text.hpp"

namespace watchbill {

std::string describe_lease(const events::LeaseOpened& lease) {
  auto each = count_of(lease.cores_per_worker, "core");
  if (lease.memory_per_worker_mib) each += " and " + format_size(*lease.memory_per_worker_mib);
  return fmt::format("{} (target {}, minimum {}) of {} each, {}, on {}",
                     count_of(lease.workers, "worker"), lease.target, lease.minimum, each,
                     lease.engine, some_of(lease.nodes));
}

std::string describe_mishap(const events::Any& event) {
  if (const auto* lost = std::get_if<events::NodeLost>(&event)) {
    return fmt::format("lost node {}: {}", lost->node, lost->reason);
  }
  if (const auto* lost = std::get_if<events::WorkerLost>(&event)) {
    return fmt::format("{}: worker {} on {} {}", lost->step, lost->worker, lost->node,
                       lost->detail);
  }
  const auto* interrupted = std::get_if<events::RunInterrupted>(&event);
  return interrupted == nullptr ? "" : "stopping: " + interrupted->reason;
}

}  // namespace watchbill
