// The observer, for watchbill.observing. The GIL guards it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/work_lock.hpp"
#include "bindings/bindings.hpp"
#include "bindings/json_caster.hpp"
#include "observe/observer.hpp"
#include "observe/summary.hpp"

namespace nb = nanobind;

namespace watchbill {
namespace {

observe::Observer* this_observer = nullptr;  // hooks cannot be taken out again, so it has no end

// A path need not be UTF-8.
nb::object decoded(std::string_view text) {
  PyObject* object = PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

std::string encoded(const nb::str& text) {
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(text.ptr()));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::object decoded(const observe::Listing& listing) { return json_to_python(listing); }
nb::object decoded(bool flag) { return nb::bool_(flag); }

nb::list decoded(const std::set<std::string>& paths) {
  nb::list all;
  for (const auto& path : paths) all.append(decoded(path));
  return all;
}

template <typename Value>
nb::dict decoded(const std::map<std::string, Value>& table) {
  nb::dict all;
  for (const auto& [path, value] : table) all[decoded(path)] = decoded(value);
  return all;
}

nb::dict summarise(const nb::bytes& memory, const nb::list& files) {
  std::vector<std::string_view> views;
  for (const nb::handle file : files) views.push_back(view_of(nb::cast<nb::bytes>(file)));
  const auto summary = observe::summarise(view_of(memory), views);
  nb::dict fields;
  for_each_field(summary,
                 [&](auto name, const auto& field) { fields[decoded(name)] = decoded(field); });
  return fields;
}

}  // namespace

void collect_observations() {
  if (this_observer != nullptr) this_observer->collect();
}

void bind_observe(nb::module_& module) {
  using observe::Observer;
  nb::class_<Observer::SpanId>(module, "Span");  // NOLINT(bugprone-unused-raii)
  nb::class_<Observer>(module, "Observer")
      .def(
          "start",
          [](Observer& observer, const std::optional<nb::str>& setting, bool forwards) {
            observer.start(setting ? std::optional(encoded(*setting)) : std::nullopt, forwards);
          },
          nb::arg("setting").none(), nb::arg("forwards"))
      .def("stop", &Observer::stop)
      .def_prop_ro("is_started", &Observer::is_started)
      .def("pause", &Observer::pause, nb::arg("paused"))
      .def(
          "note", [](Observer& observer, const nb::str& text) { observer.note(encoded(text)); },
          nb::arg("text"))
      .def(
          "replay",
          [](Observer& observer, const nb::bytes& entries) { observer.replay(view_of(entries)); },
          nb::arg("entries"))
      .def("collect", &Observer::collect)
      .def("begin_span", &Observer::begin_span)
      .def(
          "end_span",
          [](Observer& observer, Observer::SpanId span) {
            const auto [entries, overflowed, lost] = observer.end_span(span);
            return nb::make_tuple(nb::bytes(entries.data(), entries.size()), overflowed, lost);
          },
          nb::arg("span"));

  module.def(
      "attach_observer",
      [](const nb::str& package) {
        if (this_observer == nullptr) this_observer = new Observer(encoded(package));
        return this_observer;
      },
      nb::arg("package"), nb::rv_policy::reference);
  module.def("summarise_journal", &summarise, nb::arg("memory"), nb::arg("files"));
  module.def(
      "first_change",
      [](const nb::str& directory, const nb::str& stamps) -> nb::object {
        const auto change = observe::first_change(encoded(directory), encoded(stamps));
        if (!change) return nb::none();
        return nb::make_tuple(decoded(change->name), decoded(change->before), decoded(change->now));
      },
      nb::arg("directory"), nb::arg("stamps"));

  nb::class_<WorkLock>(module, "WorkLock")
      .def(
          "__init__",
          [](WorkLock* lock, const nb::str& work_dir) { new (lock) WorkLock(encoded(work_dir)); },
          nb::arg("work_dir"));
}

}  // namespace watchbill
