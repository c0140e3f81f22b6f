// Memory that a forked process shares with its resident. A worker notes its pieces here, so that
// they can be named whatever kills it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace watchbill {

inline constexpr int most_pieces_per_worker = 64;

struct alignas(64) StatusBlock {
  // How many pieces the worker has begun, in the order that it was sent them.
  std::atomic<std::uint64_t> started;
  // The memory limit while a wide piece holds several workers' shares, in MiB; 0: the worker's own.
  std::atomic<std::int64_t> memory;
  // The piece that each of its threads is running; 0: none.
  std::array<std::atomic<std::uint64_t>, most_pieces_per_worker> running;
  // The keys of the Dask tasks that it is running, as text that ends in a zero.
  std::array<char, 240> dask_tasks;
};

}  // namespace watchbill
