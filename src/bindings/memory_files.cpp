// Files in memory. Python has these calls only if it was built against a recent C library, which
// conda-forge's is not.
#include <fcntl.h>

#include "base/descriptor.hpp"
#include "base/huge_pages.hpp"
#include "bindings/bindings.hpp"

namespace nb = nanobind;

namespace watchbill {

void bind_memory_files(nb::module_& module) {
  module.def(
      "memory_file", [](const char* name) { return memory_file(name).release(); }, nb::arg("name"));
  module.def("reserve_huge_pages", &reserve_huge_pages, nb::arg("descriptor"), nb::arg("size"));
  module.def(
      "seal",
      [](int descriptor) {
        const int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
        checked(fcntl(descriptor, F_ADD_SEALS, seals), "sealing shared memory");
      },
      nb::arg("descriptor"));
}

}  // namespace watchbill
