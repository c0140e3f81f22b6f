// The tracer, for the processes of a check.
#include <nanobind/stl/string.h>

#include <cstring>

#include "bindings/bindings.hpp"
#include "bindings/json_caster.hpp"
#include "check/tracer.hpp"
#include "check/wording.hpp"

namespace nb = nanobind;

namespace watchbill {

void bind_check(nb::module_& module) {
  using namespace check;
  module.def(
      "continue_traced",
      [](const Json& assignment, bool stays_python) {
        const int stacks = stays_python ? memory_file("stacks").release() : -1;
        // Python is not told of the fork: it has one thread, and only the child goes on with it.
        continue_traced(assignment.get<TracerAssignment>(), stacks);
        return stacks;
      },
      nb::arg("assignment"), nb::arg("stays_python"));
  module.def(
      "tell_tracer", [](const Json& message) { tell_tracer(message.get<TracerMessage>()); },
      nb::arg("message"));
  module.def(
      "check_text", [](const Json& step) { return step_text(step.get<StepReport>()); },
      nb::arg("step"));
  module.def("environment", [] {
    nb::dict variables;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
      const auto name = static_cast<Py_ssize_t>(std::strcspn(*entry, "="));
      variables[nb::steal(PyUnicode_DecodeFSDefaultAndSize(*entry, name))] = nb::bytes(*entry);
    }
    return variables;
  });
}

}  // namespace watchbill
