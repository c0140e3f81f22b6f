#include "pool/room.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace watchbill::pool {
namespace {

// The cores, memory and GPUs of as many of the lease's workers as the node could hold.
Needs room_on(const wire::NodeSize& node, const wire::LeaseTerms& lease) {
  const MiB declared = lease.memory_per_worker.value_or(0);
  std::int64_t workers = std::min(lease.workers, node.cores / lease.cores_per_worker);
  if (declared != 0) workers = std::min(workers, node.memory / declared);
  const int cores = static_cast<int>(workers) * lease.cores_per_worker;
  return {.cores = cores,
          .memory = declared != 0 ? declared * workers : node.memory * cores / node.cores,
          .gpus = std::min(lease.gpus, node.gpus)};
}

std::string describe_amounts(int cores, MiB memory, int gpus) {
  std::vector<std::string> parts;
  if (cores != 0) parts.push_back(count_of(cores, "core"));
  if (memory != 0) parts.push_back(format_size(memory));
  if (gpus != 0) parts.push_back(count_of(gpus, "GPU"));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

Needs needs_of(const GroupSettings& settings, const wire::LeaseTerms& lease) {
  const bool wide = settings.cores > lease.cores_per_worker / lease.pieces_per_worker;
  const bool alone =
      wide || settings.memory != 0 || settings.gpus != 0 || settings.timeout || settings.fresh;
  return {settings.node, settings.cores, settings.memory, settings.gpus, alone, settings.fresh};
}

std::string describe_needs(const Needs& needs) {
  const auto amounts = describe_amounts(needs.cores, needs.memory, needs.gpus);
  return fmt::format("{} on {}", amounts.empty() ? "a worker" : amounts,
                     needs.node.empty() ? "one node" : needs.node);
}

std::string why_too_large(const Needs& needs, const wire::LeaseTerms& lease) {
  Needs most;
  for (const auto& node : lease.nodes) {
    if (!needs.node.empty() && node.name != needs.node) continue;
    const Needs room = room_on(node, lease);
    if (needs.cores <= room.cores && needs.memory <= room.memory && needs.gpus <= room.gpus) {
      return {};
    }
    most = std::max(most, room);
  }
  return fmt::format(
      "asks for {}, but the pool's workers there could have at most {} and {} between them",
      describe_needs(needs), describe_amounts(most.cores, most.memory, 0),
      count_of(most.gpus, "GPU"));
}

MiB memory_share(const wire::LeaseTerms& lease, const std::string& node) {
  if (lease.memory_per_worker) return *lease.memory_per_worker;
  const auto found = std::ranges::find(lease.nodes, node, &wire::NodeSize::name);
  if (found == lease.nodes.end()) return 0;
  return (found->memory * lease.cores_per_worker + found->cores - 1) / found->cores;
}

}  // namespace watchbill::pool
