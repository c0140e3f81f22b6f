// Room set aside for the most urgent step that does not fit, so that steps which overtake it cannot
// keep it waiting for ever.
//
// Where durations are known, nothing may delay it. Where it must outwait a step of unknown duration
// that was already running, idle cores would be wasted for who knows how long, so anything may
// overtake it until that step ends. It is then delayed by at most the steps running at that moment.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "schedule/running.hpp"

namespace watchbill::scheduling {

class Reservation {
 public:
  // `turn` is how many steps had started when this one became the most urgent.
  Reservation(StepId step, const Ask& ask, std::uint32_t turn, const Running& running, Rooms& rooms,
              Seconds now);

  [[nodiscard]] StepId step() const { return step_; }
  [[nodiscard]] Seconds start() const { return start_; }
  [[nodiscard]] bool firm() const { return firm_; }
  [[nodiscard]] bool holds_room_on(NodeId node) const { return spare_.contains(node); }

  [[nodiscard]] bool allows(const Grant& grant, Seconds end) const;
  void admit(const Grant& grant, Seconds end);

 private:
  [[nodiscard]] bool outlasts(Seconds end) const;

  StepId step_;
  Seconds start_;
  bool firm_ = true;
  bool everything_;
  std::map<NodeId, Room> spare_;  // what will be left of its nodes once it has started
};

// Slots whose return would let an ask start, with the grant that it would then get.
struct Relief {
  Grant grant;
  std::vector<std::pair<Lease*, Slot*>> slots;  // beside those already draining
};
// Takes no more than it must, and from the least urgent leases first.
std::optional<Relief> find_relief(const Ask& ask, const Running& running, Rooms& rooms);

// Frees every slot that is draining or could be, and returns them.
std::set<const Slot*> free_spare_slots(const Running& running, Trial& trial);

}  // namespace watchbill::scheduling
