// The steps that are running, and what each holds.
#pragma once

#include <limits>
#include <map>
#include <memory>
#include <vector>

#include "schedule/lease.hpp"
#include "schedule/ready_queue.hpp"

namespace watchbill::scheduling {

inline constexpr Seconds unknown_time = std::numeric_limits<Seconds>::infinity();

// Those whose ends are unknown come last, the youngest of them first.
struct ExpectedEnd {
  Seconds time = unknown_time;
  std::uint32_t turn = 0;  // how many steps started before it

  bool operator<(const ExpectedEnd& other) const {
    return time != other.time ? time < other.time : turn > other.turn;
  }
};

struct Holding {
  StepId step;
  Seconds start = 0;
  std::vector<Booking> bookings;  // not its slots
  std::unique_ptr<Lease> lease;
};

struct Running {
  std::map<ExpectedEnd, Holding> steps;
  std::map<Rank, Lease*> leases;
};

}  // namespace watchbill::scheduling
