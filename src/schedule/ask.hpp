// A step's request, made definite for one allocation.
#pragma once

#include <optional>
#include <vector>

#include "plan/plan.hpp"
#include "schedule/rooms.hpp"

namespace watchbill::scheduling {

// What stays fixed however a lease grows and drains. Its slots are numbered from 0 and filled in
// order; the first is on the driver's node, and may lend the driver its cores.
struct Terms {
  Engine engine = Engine::embedded;
  Range<int> slots;
  int gpus = 0;                // dealt over the target slots
  std::optional<MiB> memory;   // of each worker, and of the driver
  bool one_node = false;       // all its slots are on one node,
  bool roomy_node = false;     // which must be large enough for its target,
  std::optional<NodeId> node;  // or must be this one
};

struct Ask {
  const Request* request = nullptr;
  std::vector<Input> shared;
  std::optional<Terms> lease;

  [[nodiscard]] bool spans_nodes() const {
    return lease ? !lease->one_node : request->may_span_nodes && request->tasks.target > 1;
  }
  [[nodiscard]] bool has_driver() const { return !request->pool->outside_driver; }
  [[nodiscard]] Claim driver(NodeId node) const;
  [[nodiscard]] Claim slot(int number, NodeId node) const;
  [[nodiscard]] std::int64_t fewest_cores() const;
};

// A lease's terms are the nearest to its request that the empty allocation could meet, or its least
// demanding if it could meet none.
Ask make_ask(const Plan& plan, const Request& request, const Rooms& empty);

}  // namespace watchbill::scheduling
