// The status blocks of all of a resident's children, in one mapping that every fork inherits.
#pragma once

#include <vector>

#include "wire/lease_messages.hpp"
#include "wire/status_block.hpp"

namespace watchbill {

class StatusBlocks {
 public:
  static constexpr std::size_t most = 16384;  // pages that are never touched cost nothing

  StatusBlocks();
  StatusBlocks(const StatusBlocks&) = delete;
  ~StatusBlocks();

  // The position of a blank status block. Throws if `most` are in use.
  std::size_t take();
  void give_back(std::size_t position) { free_.push_back(position); }

  StatusBlock& operator[](std::size_t position) const { return status_blocks_[position]; }

 private:
  StatusBlock* status_blocks_;
  std::size_t used_ = 0;
  std::vector<std::size_t> free_;
};

wire::LastStatus last_status(const StatusBlock& status_block);

}  // namespace watchbill
