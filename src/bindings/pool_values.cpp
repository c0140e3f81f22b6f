// The smallest values are written here, other plain data by marshal, and all else by cloudpickle.
#include "bindings/pool_values.hpp"

#include <marshal.h>

#include <array>
#include <list>

#include "base/refusal.hpp"

namespace nb = nanobind;

namespace watchbill::pool {
namespace {

constexpr std::size_t longest_small_tuple = 8;
constexpr Py_ssize_t longest_small_text = 4096;
constexpr int deepest_plain = 16;
constexpr Py_ssize_t most_plain_bytes = 256 << 10;

template <typename Number>
void append_number(std::string& stream, Kind kind, Number number) {
  append_record(stream, kind, bytes_of(number));
}

bool append_scalar(PyObject* value, std::string& stream) {
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow != 0) return false;
    append_number(stream, Kind::integer, number);
  } else if (PyFloat_CheckExact(value)) {
    append_number(stream, Kind::real, PyFloat_AS_DOUBLE(value));
  } else if (value == Py_None) {
    append_head(stream, Kind::none, 0);
  } else if (PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value) &&
             PyUnicode_GET_LENGTH(value) <= longest_small_text) {
    const auto size = static_cast<std::size_t>(PyUnicode_GET_LENGTH(value));
    append_record(stream, Kind::text, {static_cast<const char*>(PyUnicode_DATA(value)), size});
  } else if (PyBool_Check(value)) {
    append_number(stream, Kind::truth, value == Py_True);
  } else {
    return false;
  }
  return true;
}

bool append_small_tuple(PyObject* value, std::string& stream) {
  if (!PyTuple_CheckExact(value) || nb::len(nb::borrow<nb::tuple>(value)) > longest_small_tuple) {
    return false;
  }
  std::string items;
  for (const nb::handle item : nb::borrow<nb::tuple>(value)) {
    if (!append_scalar(item.ptr(), items)) return false;
  }
  append_record(stream, Kind::tuple, items);
  return true;
}

// Whether marshal would bring the value back as it is. It turns any buffer into bytes, for one.
bool is_plain(PyObject* value, int depth, Py_ssize_t& room) {
  room -= 8;
  if (room < 0 || depth > deepest_plain) return false;
  if (PyLong_CheckExact(value) || PyFloat_CheckExact(value) || value == Py_None ||
      PyBool_Check(value)) {
    return true;
  }
  if (PyUnicode_CheckExact(value)) return (room -= PyUnicode_GET_LENGTH(value)) >= 0;
  if (PyBytes_CheckExact(value)) return (room -= PyBytes_GET_SIZE(value)) >= 0;
  if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
    for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(value); ++at) {
      if (!is_plain(PySequence_Fast_GET_ITEM(value, at), depth + 1, room)) return false;
    }
    return true;
  }
  if (!PyDict_CheckExact(value)) return false;
  PyObject* key = nullptr;
  PyObject* item = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(value, &at, &key, &item) != 0;) {
    if (!is_plain(key, depth + 1, room) || !is_plain(item, depth + 1, room)) return false;
  }
  return true;
}

class Exported {
 public:
  explicit Exported(nb::handle source) {
    if (PyObject_GetBuffer(source.ptr(), &view_, PyBUF_ANY_CONTIGUOUS) < 0)
      throw nb::python_error();
  }
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported() { PyBuffer_Release(&view_); }
  [[nodiscard]] std::string_view bytes() const {
    return {static_cast<const char*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

void pack_pickled(nb::handle value, nb::handle dump, Packed& packed) {
  const nb::object pickled = dump(value);
  std::list<Exported> exported;
  PayloadParts parts;
  for (const nb::handle part : pickled[0])
    parts.pickle.push_back(exported.emplace_back(part).bytes());
  for (const nb::handle part : pickled[1])
    parts.buffers.push_back(exported.emplace_back(part).bytes());
  try {
    pack_payload(parts, packed);
  } catch (...) {
    packed.attachment.reset();
    throw;
  }
}

// Part of a large payload, lent to Python as a writable buffer.
struct Mapped {
  Block block;
};

int lend_mapped(PyObject* self, Py_buffer* view, int flags) {
  const std::string_view bytes = nb::inst_ptr<Mapped>(self)->block.bytes;
  return PyBuffer_FillInfo(view, self, const_cast<char*>(bytes.data()), std::ssize(bytes), 0,
                           flags);
}

nb::object unpack_pickled(const Record& record, const std::shared_ptr<void>& owner) {
  if (record.body.empty()) {
    throw Refusal("a large value could not be received: this process is out of files or memory",
                  "close files, or raise the limit with ulimit -n");
  }
  const PayloadParts parts = unpack_payload(record.body);
  // A large payload has its memory to itself, so arrays can stay where they are.
  const bool lend = record.body.size() >= large_payload;
  nb::list buffers;
  for (const std::string_view bytes : parts.buffers) {
    buffers.append(lend ? owned(PyMemoryView_FromObject(nb::cast(Mapped{{owner, bytes}}).ptr()))
                        : owned(PyByteArray_FromStringAndSize(bytes.data(), std::ssize(bytes))));
  }
  static const nb::handle loads =
      nb::object(nb::module_::import_("pickle").attr("loads")).release();
  return loads(Mapped{{owner, parts.pickle[0]}}, nb::arg("buffers") = buffers);
}

nb::object unpack_tuple(std::string_view records) {
  Py_ssize_t count = 0;
  for (std::string_view rest = records; take_record(rest);) ++count;
  nb::object tuple = owned(PyTuple_New(count));
  for (Py_ssize_t at = 0; at < count; ++at) {
    PyTuple_SET_ITEM(tuple.ptr(), at, unpack_value(take_record(records), {}).release().ptr());
  }
  return tuple;
}

}  // namespace

void pack_value(nb::handle value, nb::handle dump, Packed& packed) {
  if (append_scalar(value.ptr(), packed.record)) return;
  if (append_small_tuple(value.ptr(), packed.record)) return;
  Py_ssize_t room = most_plain_bytes;
  if (!is_plain(value.ptr(), 0, room)) return pack_pickled(value, dump, packed);
  const nb::object bytes = owned(PyMarshal_WriteObjectToString(value.ptr(), Py_MARSHAL_VERSION));
  append_record(packed.record, Kind::marshalled, Exported(bytes).bytes());
}

nb::object unpack_value(const Record& record, const std::shared_ptr<void>& owner) {
  const std::string_view body = record.body;
  switch (record.kind) {
    case Kind::none:
      return nb::none();
    case Kind::truth:
      return nb::bool_(read_as<char>(body) != 0);
    case Kind::integer:
      return owned(PyLong_FromLongLong(read_as<std::int64_t>(body)));
    case Kind::real:
      return owned(PyFloat_FromDouble(read_as<double>(body)));
    case Kind::text:
      return owned(PyUnicode_DecodeASCII(body.data(), std::ssize(body), nullptr));
    case Kind::tuple:
      return unpack_tuple(body);
    case Kind::marshalled:
      return owned(PyMarshal_ReadObjectFromString(body.data(), std::ssize(body)));
    default:
      return unpack_pickled(record, owner);
  }
}

// Python 3.11 holds an error's parts apart, and may not have made its object yet.
nb::object take_exception() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return nb::steal(value);
}

nb::object current_exception() {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
    return take_exception();
  } catch (const Refusal& refusal) {
    return nb::module_::import_("watchbill.base.errors")
        .attr("Refusal")(refusal.what(), refusal.hint());
  } catch (const std::bad_alloc&) {
    return nb::handle(PyExc_MemoryError)();
  } catch (const std::exception& error) {
    return nb::handle(PyExc_RuntimeError)(error.what());
  }
}

void bind_values(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(lend_mapped)}, {0, nullptr}}};
  const nb::class_<Mapped> mapped(module, "_Mapped", nb::type_slots(slots.data()));
  module.def("map_privately", [](int descriptor) {
    Block block = map_privately(descriptor);
    if (!block.owner) throw std::bad_alloc();
    return owned(PyMemoryView_FromObject(nb::cast(Mapped{std::move(block)}).ptr()));
  });
}

}  // namespace watchbill::pool
