// A lease's account of its pieces: the `pieces` events, and the driver's part of the cost.
#pragma once

#include <map>

#include "pool/dispatcher.hpp"

namespace watchbill::pool {

// Times are the events' seconds.
class Activity {
 public:
  // Each worker has so many cores, and runs so many pieces at once.
  Activity(int cores, int threads) : cores_(cores), threads_(threads) {}

  void submitted(std::uint64_t pieces);
  void settled(const Settled& settled);
  void ran(WorkerId worker, const Group& group, const Took& took, Seconds now);
  void moved(std::uint64_t bytes) { bytes_moved_ += bytes; }
  // Results that came through a relay, in a lease that spans nodes.
  void crossed_nodes(const Answers& answers);

  [[nodiscard]] Seconds due() const;  // when there is next an event to record
  Json take_event(Seconds now);
  [[nodiscard]] wire::LeaseCost cost() const;

 private:
  struct Stretch {
    WorkerId worker;
    Seconds start;
    Seconds end;
    std::uint64_t pieces;
    std::string name;
    bool brief;  // its pieces are too short to be told apart
  };

  int cores_;
  int threads_;
  std::uint64_t submitted_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t failed_ = 0;
  Seconds busy_ = 0;
  std::uint64_t bytes_moved_ = 0;
  std::uint64_t large_result_bytes_ = 0;

  bool changed_ = false;
  Seconds reported_ = -never;
  std::vector<Stretch> stretches_;
  std::map<WorkerId, std::size_t> latest_;  // in `stretches_`
  std::map<int, std::uint64_t> durations_;
};

}  // namespace watchbill::pool
