// Each part of the core that Python calls adds itself to the `_core` module.
#pragma once

#include <nanobind/nanobind.h>

namespace watchbill {

void bind_check(nanobind::module_& module);
void bind_heap(nanobind::module_& module);
void bind_memory_files(nanobind::module_& module);
void bind_observe(nanobind::module_& module);
void bind_pool_driver(nanobind::module_& module);
void bind_pool_worker(nanobind::module_& module);
void bind_processes(nanobind::module_& module);
void bind_python_types(nanobind::module_& module);

// Takes over a new reference from the C API, or throws the error that came in its place.
inline nanobind::object owned(PyObject* result) {
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

// Passes on what this process has been seen to use, if it is being observed.
void collect_observations();

}  // namespace watchbill
