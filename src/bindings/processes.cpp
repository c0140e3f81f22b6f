// The ways into the core that take a whole process over, and the link that such processes speak on.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/process_tree.hpp"
#include "base/refusal.hpp"
#include "bindings/bindings.hpp"
#include "bindings/json_caster.hpp"
#include "cli/main.hpp"
#include "resident/resident.hpp"
#include "run/pool_server.hpp"
#include "wire/link.hpp"
#include "wire/process_messages.hpp"

namespace nb = nanobind;

namespace watchbill {
namespace {

// The core keeps the GIL throughout: these processes have one thread.
Interpreter this_interpreter() {
  const auto entries = nb::module_::import_("watchbill.process.entries");
  return {
      .executable =
          json_from_python(nb::module_::import_("sys").attr("executable")).get<std::string>(),
      .package = json_from_python(entries.attr("PACKAGE")).get<std::string>(),
      .fork =
          [] {
            PyOS_BeforeFork();
            const pid_t pid = fork();
            const int code = errno;
            pid == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
            errno = code;
            return pid;
          },
      .call =
          [call = nb::object(entries.attr("call"))](const std::string& entry,
                                                    const Json& keywords) {
            const nb::object outcome = call(entry, keywords);
            if (outcome[1].is_none()) return json_from_python(outcome[0]);
            const auto refused = nb::cast<wire::Refused>(outcome[1]);
            throw Refusal(refused.cause, refused.hint);
          },
  };
}

}  // namespace

void bind_processes(nb::module_& module) {
  module.def(
      "run_command_line",
      [](const Json& arguments) {
        return run_command_line(arguments.get<std::vector<std::string>>(), this_interpreter());
      },
      nb::arg("arguments"));

  module.def(
      "run_launched_resident",
      [](const std::string& file) { run_launched_resident(this_interpreter(), file); },
      nb::arg("invitation_file"));
  module.def(
      "serve_pool", [](int caller) { serve_pool(this_interpreter(), Descriptor(caller)); },
      nb::arg("caller"));

  module.def("tree_of", &tree_of, nb::arg("pid"));

  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Link>(module, "Link")
      .def(
          "__init__", [](Link* link, int descriptor) { new (link) Link(Descriptor(descriptor)); },
          nb::arg("descriptor"))
      .def("send", &Link::send, nb::arg("message"), unlocked)
      .def("receive", &Link::receive, unlocked)
      .def("close", &Link::close)
      .def("fileno", &Link::descriptor);
}

}  // namespace watchbill
