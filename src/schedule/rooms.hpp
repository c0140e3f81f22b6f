// The free room of every node, kept in order of free cores so that a search need not visit them
// all.
#pragma once

#include <list>
#include <vector>

#include "schedule/room.hpp"

namespace watchbill::scheduling {

class Rooms {
 public:
  enum class First { emptiest, fullest };

  explicit Rooms(const std::vector<Capacity>& nodes);
  Rooms(const Rooms&) = delete;
  Rooms& operator=(const Rooms&) = delete;

  [[nodiscard]] const Room& operator[](NodeId node) const { return rooms_[index(node)]; }
  [[nodiscard]] bool lost(NodeId node) const { return lost_[index(node)]; }
  [[nodiscard]] std::size_t live_nodes() const { return live_nodes_; }
  [[nodiscard]] std::int64_t free_cores() const { return free_cores_; }
  [[nodiscard]] int most_free_cores() const { return most_free_cores_; }
  // No node with a free core has more memory free than this.
  [[nodiscard]] MiB memory_ceiling() const { return memory_ceiling_; }

  // The first room with at least `cores` free that `suits`. Equals take turns.
  template <typename Test>
  const Room* find(int cores, First first, const Test& suits) const {
    MiB most_memory = 0;
    for (int i = 0; i <= most_free_cores_ - cores; ++i) {
      for (const Room* room : levels_[first == First::fullest ? cores + i : most_free_cores_ - i]) {
        if (suits(*room)) return room;
        most_memory = std::max(most_memory, room->free_memory());
      }
    }
    if (cores == 1) memory_ceiling_ = most_memory;
    return nullptr;
  }

  // Every room with at least `cores` free, largest first, in an order that depends on nothing else.
  [[nodiscard]] std::vector<const Room*> largest(int cores) const;

  // A claim on a lost node is ignored.
  void take(const Claim& claim);
  void give_back(const Claim& claim);
  void lose(NodeId node);

 private:
  void refile(const Room& room, int cores_before);
  void settle_most_free_cores();

  std::vector<Room> rooms_;
  std::vector<bool> lost_;
  std::vector<std::list<const Room*>> levels_;  // by free cores
  std::vector<std::list<const Room*>::iterator> places_;
  std::size_t live_nodes_;
  std::int64_t free_cores_ = 0;
  int most_free_cores_ = 0;
  mutable MiB memory_ceiling_ = 0;  // tightened by any search that sees every room
};

// Frees claims for as long as it lives, to ask what would then fit.
class Trial {
 public:
  explicit Trial(Rooms& rooms) : rooms_(rooms) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    for (const Claim* claim : freed_) rooms_.take(*claim);
  }

  void free(const Claim& claim) {
    rooms_.give_back(claim);
    freed_.push_back(&claim);
  }
  [[nodiscard]] const std::vector<const Claim*>& freed() const { return freed_; }

 private:
  Rooms& rooms_;
  std::vector<const Claim*> freed_;
};

}  // namespace watchbill::scheduling
