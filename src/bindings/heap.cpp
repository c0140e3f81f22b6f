// Imports leave small holes all over the heap. A forked child would allocate from those, and copy
// a page for each; with the holes filled, its allocations lie together.
#include <malloc.h>

#include <cstdint>
#include <cstdlib>

#include "bindings/bindings.hpp"

namespace watchbill {
namespace {

constexpr std::size_t smallest_block = 16;
constexpr std::size_t largest_block = 2048;
constexpr std::size_t largest_python_block = 512;  // Python leaves larger ones to malloc
constexpr std::size_t wide_hole = std::size_t{8} << 10;
constexpr std::size_t most_filled = std::size_t{1} << 20;

// Takes blocks, for good, until they come side by side. Holes of that size are used first.
void fill_holes(void* (*allocate)(std::size_t), std::size_t size) {
  std::uintptr_t last = 0;
  for (std::size_t together = 0, filled = 0; together < wide_hole && filled < most_filled;
       filled += size) {
    void* const volatile taken = allocate(size);  // or the compiler would leave the call out
    const auto block = reinterpret_cast<std::uintptr_t>(taken);
    together = block - last <= size + smallest_block ? together + size : 0;
    last = block;
  }
}

}  // namespace

void bind_heap(nanobind::module_& module) {
  module.def("fill_heap_holes", [] {
    malloc_trim(0);  // joins the holes that lie side by side
    for (std::size_t size = largest_block; size > 0; size -= smallest_block) {
      fill_holes(std::malloc, size);
      if (size <= largest_python_block) fill_holes(PyObject_Malloc, size);
    }
  });
}

}  // namespace watchbill
