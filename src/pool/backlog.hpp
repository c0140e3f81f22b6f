// The pieces that wait for a worker, in lanes: one for each kind of need, and one for each map.
#pragma once

#include <deque>
#include <map>

#include "pool/work.hpp"

namespace watchbill::pool {

// Spans in the order of their ids, which is the order of submission.
class Lane {
 public:
  void add(Span span);
  [[nodiscard]] const Span& front() const { return spans_.front(); }
  Span take(std::uint64_t most);  // from the front
  bool remove(PieceId piece);     // one that was submitted by itself

  [[nodiscard]] std::uint64_t pieces() const { return pieces_; }
  // How many pieces of the front span may be sent now.
  [[nodiscard]] std::uint64_t ready() const;

 private:
  void trim();

  std::deque<Span> spans_;  // a removed span stays, empty, until it reaches the front
  std::uint64_t pieces_ = 0;
};

class Backlog {
 public:
  void add(Span span);
  bool remove(PieceId piece);
  void withdraw(const Group& map);

  // The lanes with pieces to send, that of the oldest piece first.
  std::vector<Lane*> ready_lanes();
  std::vector<Span> take_all();
  [[nodiscard]] bool empty() const;

 private:
  std::map<std::pair<GroupId, Needs>, Lane> lanes_;
};

}  // namespace watchbill::pool
