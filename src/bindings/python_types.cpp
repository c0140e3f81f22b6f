// The structs that Python sends or receives. `make types` writes watchbill/base/types.pyi from
// them.
#include "base/python_types.hpp"

#include <nanobind/stl/string.h>

#include "bindings/bindings.hpp"
#include "observe/summary.hpp"
#include "plan/document.hpp"

namespace watchbill {
namespace {

std::string python_types() {
  PythonTypes types;
  // Between processes
  types.add<>();

  // With the commands and the check
  types.add<>();

  // Plans
  types.add<PlanDocument, observe::Summary>();
  return types.text;
}

}  // namespace

void bind_python_types(nanobind::module_& module) { module.def("python_types", &python_types); }

}  // namespace watchbill
