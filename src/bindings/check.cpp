// The tracer, for the processes of a check.
#include <fmt/format.h>
#include <nanobind/stl/string.h>

#include <cstring>

#include "base/host.hpp"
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
        const Path notebook = fmt::format(
            "{}/{}.{}.jsonl", assignment["notebooks"].get<std::string>(), host_name(), getpid());
        // Python is not told of the fork: it has one thread, and only the child goes on with it.
        continue_traced({assignment["surroundings"], assignment["territory"], notebook, stacks});
        return stacks;
      },
      nb::arg("assignment"), nb::arg("stays_python"));
  module.def("tell_tracer", &tell_tracer, nb::arg("message"));
  module.def("check_text", &step_text, nb::arg("step"));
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
