#include "base/huge_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace watchbill {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr int collapse_advice = 25;  // MADV_COLLAPSE, from Linux 6.1; older headers lack it

// A huge page can be mapped only at a multiple of its size.
Mapping map_on_boundary(int descriptor, std::size_t size, int flags) {
  const std::size_t reserved = size < huge_page ? size : size + huge_page;
  void* const start = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  Mapping whole(start, [reserved](void* address) { munmap(address, reserved); });
  void* address = start;
  std::size_t room = reserved;
  if (reserved > size) std::align(huge_page, size, address, room);
  if (mmap(address, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
    return nullptr;
  }
  return {std::move(whole), address};
}

}  // namespace

Mapping map_aligned(int descriptor, std::size_t size) {
  if (descriptor >= 0) return map_on_boundary(descriptor, size, MAP_PRIVATE);
  Mapping memory = map_on_boundary(-1, size, MAP_PRIVATE | MAP_ANONYMOUS);
  if (memory) madvise(memory.get(), size, MADV_HUGEPAGE);
  return memory;
}

// Memory files get no huge pages under the usual settings, but a part that holds one page may be
// collapsed into one. The first refusal ends it, since a node that has none left is slow to say so.
void reserve_huge_pages(int descriptor, std::size_t size) {
  if (size < huge_page || ftruncate(descriptor, static_cast<off_t>(size)) < 0) return;
  const Mapping file = map_on_boundary(descriptor, size, MAP_SHARED);
  for (std::size_t at = 0; file && at + huge_page <= size; at += huge_page) {
    if (pwrite(descriptor, "", 1, static_cast<off_t>(at)) != 1) return;
    if (madvise(static_cast<char*>(file.get()) + at, huge_page, collapse_advice) < 0) return;
  }
}

}  // namespace watchbill
