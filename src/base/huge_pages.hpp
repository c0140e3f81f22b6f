// Large blocks of memory in huge pages, which cost a fraction as much to fill, map and free. Where
// the kernel has none to give, the same calls give ordinary pages.
#pragma once

#include <cstddef>
#include <memory>

namespace watchbill {

// Null if it cannot be mapped. Unmapped with its last owner.
using Mapping = std::shared_ptr<void>;

// Writable and private to this process: the start of a file, or new memory if the descriptor is -1.
Mapping map_aligned(int descriptor, std::size_t size);

// Readies an empty memory file to have `size` bytes written to it.
void reserve_huge_pages(int descriptor, std::size_t size);

}  // namespace watchbill
