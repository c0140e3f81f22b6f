// The one account of which cores, GPUs, memory and shared inputs are booked on every node.
#pragma once

#include <vector>

#include "schedule/rooms.hpp"
#include "schedule/scheduler.hpp"

namespace watchbill::scheduling {

struct Booking {
  Claim claim;
  Share share;
};

class Ledger {
 public:
  explicit Ledger(const std::vector<Capacity>& nodes);

  [[nodiscard]] Rooms& rooms() { return rooms_; }
  [[nodiscard]] const Rooms& rooms() const { return rooms_; }

  // The claim must fit. An input that nothing on the node is using stays loaded for later steps
  // until a booking needs its memory.
  Booking book(const Claim& claim, std::vector<Order>& orders);
  void release(const Booking& booking);
  void drop_everywhere(SharedId input, std::vector<Order>& orders);

 private:
  struct Node {
    std::vector<int> socket_of;                // by core; numbered from 0
    std::vector<std::vector<int>> free_cores;  // by socket, highest first
    std::vector<int> free_gpus;                // highest first
    std::vector<Input> loaded;
  };

  void load(const Claim& claim, std::vector<Order>& orders);

  Rooms rooms_;
  std::vector<Node> nodes_;
};

}  // namespace watchbill::scheduling
