// Tells whether Python objects are still as they were, quickly enough to be asked at every submit.
#include "bindings/pool_witness.hpp"

#include <algorithm>
#include <span>
#include <string_view>

#include "bindings/bindings.hpp"

namespace nb = nanobind;

namespace watchbill::pool {
namespace {

#if PY_VERSION_HEX >= 0x030C0000
// One count of the changes to every watched dict spares looking at any of them, as a rule.
std::uint64_t dict_changes = 0;

bool count_changes_of(PyObject* dict) {
  static const int watcher =
      PyDict_AddWatcher([](PyDict_WatchEvent, PyObject*, PyObject*, PyObject*) {
        ++dict_changes;
        return 0;
      });
  if (watcher >= 0 && PyDict_Watch(watcher, dict) == 0) return true;
  PyErr_Clear();  // other libraries have taken all of the interpreter's watchers
  return false;
}

template <typename Dicts>
std::uint64_t version_of(const Dicts& /*dicts*/) {
  return dict_changes;
}
#else
bool count_changes_of(PyObject* /*dict*/) { return true; }

template <typename Dicts>
std::uint64_t version_of(const Dicts& dicts) {
  std::uint64_t sum = 0;
  for (const auto& each : dicts) {
    sum += reinterpret_cast<PyDictObject*>(each.object.ptr())->ma_version_tag;
  }
  return sum;
}
#endif

// Asking the kernel for the directory would add a third to a submit. So in a burst of submits it is
// asked only if Python has changed the directory or the environment.
constexpr Seconds longest_unlooked = 50e-6;
Seconds python_changed_surroundings_at = 0;

int note_surroundings(const char* event, PyObject* /*arguments*/, void* /*data*/) {
  if (event[0] != 'o') return 0;
  const std::string_view name = event;
  if (name == "os.chdir" || name == "os.putenv" || name == "os.unsetenv") {
    python_changed_surroundings_at = monotonic_now();
  }
  return 0;
}

// Calls `visit` on all that the object refers to, for as long as it returns true.
template <typename Visit>
bool all_referents(PyObject* object, Visit visit) {
  if (PyDict_Check(object)) {  // the collector is not shown keys that are text
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, &key, &value) != 0;) {
      if (!visit(key) || !visit(value)) return false;
    }
    return true;
  }
  if (PyList_CheckExact(object)) {  // in order, as `holds` expects
    return std::all_of(PySequence_Fast_ITEMS(object),
                       PySequence_Fast_ITEMS(object) + Py_SIZE(object), visit);
  }
  const auto each = [](PyObject* referent, void* data) {
    return (*static_cast<Visit*>(data))(referent) ? 0 : 1;
  };
  return PyObject_IS_GC(object) == 0 || Py_TYPE(object)->tp_traverse(object, each, &visit) == 0;
}

std::size_t hash_of(nb::handle source) {
  Py_buffer view{};
  if (PyObject_GetBuffer(source.ptr(), &view, PyBUF_ANY_CONTIGUOUS) < 0) throw nb::python_error();
  const std::string_view bytes(static_cast<const char*>(view.buf), view.len);
  const std::size_t hash = std::hash<std::string_view>{}(bytes);
  PyBuffer_Release(&view);
  return hash;
}

PyObject* dict_of(nb::handle owner) {
  PyObject* const object = owner.ptr();
  return PyType_Check(object) ? reinterpret_cast<PyTypeObject*>(object)->tp_dict : object;
}

}  // namespace

bool Witness::Contents::holds() const {
  if (PyList_CheckExact(object.ptr())) {
    const std::span items(PySequence_Fast_ITEMS(object.ptr()), Py_SIZE(object.ptr()));
    return std::ranges::equal(items, referents, {}, {}, [](nb::handle one) { return one.ptr(); });
  }
  auto next = referents.begin();
  const auto is_next = [&](PyObject* one) {
    if (next == referents.end()) return false;
    return (next++)->is(one);
  };
  return all_referents(object.ptr(), is_next) && next == referents.end();
}

nb::list Witness::watch_contents(nb::handle object) {
  Contents contents{nb::borrow(object)};
  nb::list referents;
  all_referents(object.ptr(), [&](PyObject* referent) {
    contents.referents.push_back(nb::borrow(referent));
    return true;
  });
  for (const nb::object& referent : contents.referents) referents.append(referent);
  const bool counted = PyDict_Check(object.ptr()) && count_changes_of(object.ptr());
  (counted ? dicts_ : contents_).push_back(std::move(contents));
  version_.reset();
  return referents;
}

void Witness::watch_item(nb::handle owner, nb::handle key) {
  PyObject* const dict = dict_of(owner);
  if (dict == nullptr || !PyDict_Check(dict)) throw nb::type_error("expected a dict or a class");
  items_.push_back(
      {nb::borrow(dict), nb::borrow(key), nb::borrow(PyDict_GetItem(dict, key.ptr()))});
}

void Witness::watch_bytes(nb::handle buffer) {
  buffers_.emplace_back(nb::borrow(buffer), hash_of(buffer));
}

void Witness::watch_result(nb::handle function) {
  results_.emplace_back(nb::borrow(function), function());
}

void Witness::watch_surroundings() {
  static const int added = PySys_AddAuditHook(note_surroundings, nullptr);
  if (added < 0 && PyErr_Occurred() != nullptr) throw nb::python_error();
  surroundings_.emplace();
}

bool Witness::surroundings_hold() {
  const Seconds now = monotonic_now();
  const Seconds seen_at = surroundings_seen_at_;
  if (seen_at > python_changed_surroundings_at && now < seen_at + longest_unlooked) return true;
  if (surroundings_->may_have_changed()) return false;
  surroundings_seen_at_ = now;
  return true;
}

void Witness::include(const Witness& other) {
  const auto append = [](auto& ours, const auto& theirs) {
    ours.insert(ours.end(), theirs.begin(), theirs.end());
  };
  append(items_, other.items_);
  append(contents_, other.contents_);
  append(dicts_, other.dicts_);
  append(buffers_, other.buffers_);
  append(results_, other.results_);
  if (other.surroundings_) surroundings_ = other.surroundings_;
  broken |= other.broken;
  version_.reset();
}

bool Witness::holds() {
  if (broken) return false;
  for (const Item& item : items_) {
    if (PyDict_GetItem(item.dict.ptr(), item.key.ptr()) != item.value.ptr()) return false;
  }
  if (!std::ranges::all_of(contents_, &Contents::holds)) return false;
  if (const std::uint64_t version = version_of(dicts_); version != version_) {
    if (!std::ranges::all_of(dicts_, &Contents::holds)) return false;
    version_ = version;
  }
  if (surroundings_ && !surroundings_hold()) return false;
  try {
    return std::ranges::all_of(results_,
                               [](const auto& each) { return each.first().equal(each.second); }) &&
           std::ranges::all_of(buffers_,
                               [](const auto& each) { return hash_of(each.first) == each.second; });
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return false;
  }
}

void bind_witness(nb::module_& module) {
  module.def("hash_bytes", &hash_of);
  nb::class_<Witness>(module, "Witness")
      .def(nb::init<>())
      .def_rw("broken", &Witness::broken)
      .def("watch_contents", &Witness::watch_contents, nb::arg("object").none())
      .def("watch_item", &Witness::watch_item)
      .def("watch_bytes", &Witness::watch_bytes)
      .def("watch_result", &Witness::watch_result)
      .def("watch_surroundings", &Witness::watch_surroundings)
      .def("include", &Witness::include)
      .def("holds", &Witness::holds);
}

}  // namespace watchbill::pool
