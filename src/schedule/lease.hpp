// The slots of one running lease.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "schedule/fit.hpp"
#include "schedule/ledger.hpp"

namespace watchbill::scheduling {

struct Slot {
  SlotId id;
  Booking booking;
  bool draining = false;
};

// Where bookings are made, and the orders that they lead to.
struct Books {
  Ledger ledger;
  std::vector<Order> orders;
  std::uint32_t slots_made = 0;
};

class Lease {
 public:
  // Books the slots of the grant, and orders their workers.
  Lease(StepId step, const Ask& ask, const Grant& grant, Books& books);

  [[nodiscard]] StepId step() const { return step_; }
  [[nodiscard]] const std::map<int, Slot>& slots() const { return slots_; }
  [[nodiscard]] int minimum() const { return ask_.lease->slots.minimum; }
  [[nodiscard]] int wanted() const;
  [[nodiscard]] bool wants_more() const { return may_change() && std::ssize(slots_) < wanted(); }
  [[nodiscard]] int draining() const { return draining_; }
  // The slots that could be drained with `keep` left, the last first.
  [[nodiscard]] std::vector<Slot*> surplus(int keep);
  // Whether it could have so many slots with the allocation to itself, and nothing moved.
  [[nodiscard]] bool could_reach(int count, const Rooms& empty) const;

  void set_demand(int workers) { demand_ = workers; }
  void set_frozen(bool frozen) { frozen_ = frozen; }
  // It is about to end, so it will neither grow nor drain.
  void doom() { doomed_ = true; }
  [[nodiscard]] bool doomed() const { return doomed_; }

  // Each new slot goes to the node where the lease has fewest.
  void grow(int count, const Search& search);
  void drain(Slot& slot);
  void release_if(const std::function<bool(const Slot&)>& test);

 private:
  [[nodiscard]] bool may_change() const { return !frozen_ && !doomed_; }
  [[nodiscard]] bool may_use(NodeId node) const { return !ask_.lease->one_node || node == home_; }
  void add_slot(int number, NodeId node);

  StepId step_;
  const Ask& ask_;
  Books& books_;
  NodeId home_;
  std::map<int, Slot> slots_;  // by number
  std::vector<int> slots_on_;  // by node
  int demand_;
  int draining_ = 0;
  bool frozen_ = false;
  bool doomed_ = false;
};

}  // namespace watchbill::scheduling
