// The boards of all of a resident's children, in one mapping that every fork inherits.
#pragma once

#include <vector>

#include "base/json.hpp"
#include "wire/board.hpp"

namespace watchbill {

class Boards {
 public:
  static constexpr std::size_t most = 16384;  // pages that are never touched cost nothing

  Boards();
  Boards(const Boards&) = delete;
  ~Boards();

  // The position of a blank board. Throws if `most` are in use.
  std::size_t take();
  void give_back(std::size_t position) { free_.push_back(position); }

  Board& operator[](std::size_t position) const { return boards_[position]; }

 private:
  Board* boards_;
  std::size_t used_ = 0;
  std::vector<std::size_t> free_;
};

// {started, running}
Json describe_board(const Board& board);

}  // namespace watchbill
