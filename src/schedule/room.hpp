// How much of one node is free, in amounts. Which cores and GPUs those are is the ledger's
// business.
//
// Shared inputs come off the top of a node's memory. Whatever declares no memory is charged its
// cores' share of the rest, so such steps can always fill the node's cores.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "schedule/placement.hpp"

namespace watchbill::scheduling {

struct Input {
  SharedId id;
  MiB memory = 0;
};

// What a step, a part of one or a worker takes from one node.
struct Claim {
  NodeId node{};
  int tasks = 1;
  int cores = 0;
  int gpus = 0;
  std::optional<MiB> memory;  // unset: its cores' share
  std::span<const Input> shared;
};

class Room {
 public:
  Room(NodeId node, const Capacity& capacity);

  [[nodiscard]] NodeId node() const { return node_; }
  [[nodiscard]] int cores() const { return cores_; }
  [[nodiscard]] int free_cores() const { return free_cores_; }
  [[nodiscard]] int free_gpus() const { return free_gpus_; }
  // What could still be declared once these inputs were loaded; negative if they do not fit.
  [[nodiscard]] MiB free_memory(std::span<const Input> shared = {}) const;
  [[nodiscard]] MiB memory_share(int cores) const;
  [[nodiscard]] bool uses(SharedId input) const;
  [[nodiscard]] Room emptied() const;

  [[nodiscard]] bool holds(const Claim& claim) const;
  void take(const Claim& claim) { change(claim, 1); }
  void give_back(const Claim& claim) { change(claim, -1); }

 private:
  void change(const Claim& claim, int sign);
  [[nodiscard]] MiB memory_left(std::span<const Input> shared, int more_undeclared_cores) const;

  NodeId node_;
  int cores_;
  int gpus_;
  MiB memory_;
  int free_cores_;
  int free_gpus_;
  int undeclared_cores_ = 0;
  MiB declared_ = 0;
  MiB shared_ = 0;
  MiB free_memory_;
  std::vector<std::pair<SharedId, int>> users_;  // only inputs that some claim names
};

}  // namespace watchbill::scheduling
