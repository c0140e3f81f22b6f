#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "base/refusal.hpp"
#include "base/units.hpp"
#include "bindings/bindings.hpp"
#include "cli/main.hpp"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  using namespace watchbill;
  nb::set_leak_warnings(false);  // daemon threads may hold objects when the interpreter ends
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Refusal& refusal) {
      const auto type = nb::module_::import_("watchbill.base.errors").attr("Refusal");
      PyErr_SetObject(type.ptr(), type(refusal.what(), refusal.hint()).ptr());
    }
  });

  module.attr("version") = version();
  module.def("parse_size", &parse_size, nb::arg("text"));
  module.def("format_size", &format_size, nb::arg("mib"));
  module.def("format_duration", &format_duration, nb::arg("seconds"));
  bind_check(module);
  bind_heap(module);
  bind_memory_files(module);
  bind_observe(module);
  bind_processes(module);
  bind_pool_driver(module);
  bind_pool_worker(module);
  bind_python_types(module);
}
