#include "resident/boards.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <stdexcept>

namespace watchbill {

Boards::Boards()
    : boards_(static_cast<Board*>(mmap(nullptr, most * sizeof(Board), PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (boards_ == MAP_FAILED) throw std::bad_alloc();
}

Boards::~Boards() { munmap(boards_, most * sizeof(Board)); }

std::size_t Boards::take() {
  if (free_.empty()) {
    if (used_ == most) throw std::length_error("too many processes at once on one node");
    return used_++;
  }
  const std::size_t position = free_.back();
  free_.pop_back();
  new (&boards_[position]) Board{};
  return position;
}

Json describe_board(const Board& board) {
  Json running = Json::array();
  for (const auto& piece : board.running) {
    if (piece != 0) running.push_back(piece.load());
  }
  const auto& tasks = board.dask_tasks;
  return {{"started", board.started.load()},
          {"running", std::move(running)},
          {"dask_tasks", std::string(tasks.begin(), std::ranges::find(tasks, '\0'))}};
}

}  // namespace watchbill
