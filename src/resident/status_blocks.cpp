#include "resident/status_blocks.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <stdexcept>

namespace watchbill {

StatusBlocks::StatusBlocks()
    : status_blocks_(static_cast<StatusBlock*>(
          mmap(nullptr, most * sizeof(StatusBlock), PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (status_blocks_ == MAP_FAILED) throw std::bad_alloc();
}

StatusBlocks::~StatusBlocks() { munmap(status_blocks_, most * sizeof(StatusBlock)); }

std::size_t StatusBlocks::take() {
  if (free_.empty()) {
    if (used_ == most) throw std::length_error("too many processes at once on one node");
    return used_++;
  }
  const std::size_t position = free_.back();
  free_.pop_back();
  new (&status_blocks_[position]) StatusBlock{};
  return position;
}

wire::LastStatus last_status(const StatusBlock& status_block) {
  std::vector<std::uint64_t> running;
  for (const auto& piece : status_block.running) {
    if (piece != 0) running.push_back(piece.load());
  }
  const auto& tasks = status_block.dask_tasks;
  return {
      status_block.started, std::move(running), {tasks.begin(), std::ranges::find(tasks, '\0')}};
}

}  // namespace watchbill
