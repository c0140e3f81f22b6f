#include "bindings/json_caster.hpp"

#include "bindings/bindings.hpp"

namespace nb = nanobind;

namespace watchbill {
namespace {

// File names need not be UTF-8, so both directions keep stray bytes.
std::string text_from_python(nb::handle text) {
  const nb::bytes bytes(owned(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

nb::object text_to_python(const std::string& text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

}  // namespace

Json json_from_python(nb::handle value) {
  if (value.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(value)) return value.ptr() == Py_True;
  if (nb::isinstance<nb::str>(value)) return text_from_python(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::bytes>(value)) {
    const auto bytes = nb::borrow<nb::bytes>(value);
    return Json::binary({bytes.c_str(), bytes.c_str() + bytes.size()});
  }
  if (nb::isinstance<nb::dict>(value)) {
    Json object = Json::object();
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      object[text_from_python(key)] = json_from_python(item);
    }
    return object;
  }
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
    Json array = Json::array();
    for (const nb::handle item : value) array.push_back(json_from_python(item));
    return array;
  }
  if (PyIndex_Check(value.ptr()) != 0) {
    return nb::cast<std::int64_t>(owned(PyNumber_Index(value.ptr())));
  }
  return json_from_python(owned(PyOS_FSPath(value.ptr())));
}

nb::object json_to_python(const Json& value) {
  if (value.is_null()) return nb::none();
  if (value.is_boolean()) return nb::bool_(value.get<bool>());
  if (value.is_number_unsigned()) return nb::int_(value.get<std::uint64_t>());
  if (value.is_number_integer()) return nb::int_(value.get<std::int64_t>());
  if (value.is_number_float()) return nb::float_(value.get<double>());
  if (value.is_string()) return text_to_python(value.get_ref<const std::string&>());
  if (value.is_binary()) return nb::bytes(value.get_binary().data(), value.get_binary().size());
  if (value.is_array()) {
    nb::list list;
    for (const auto& item : value) list.append(json_to_python(item));
    return list;
  }
  nb::dict dict;
  for (const auto& [key, item] : value.items()) dict[text_to_python(key)] = json_to_python(item);
  return dict;
}

}  // namespace watchbill
