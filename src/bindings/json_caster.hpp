// Lets bound functions take and return Json as plain Python values.
#pragma once

#include <nanobind/nanobind.h>

#include "base/json.hpp"

namespace watchbill {

// Takes None, bool, int, float, str, bytes, paths, lists, tuples and dicts. Raises TypeError.
Json json_from_python(nanobind::handle value);
nanobind::object json_to_python(const Json& value);

}  // namespace watchbill

template <>
struct nanobind::detail::type_caster<watchbill::Json> {
  NB_TYPE_CASTER(watchbill::Json, const_name("typing.Any"))

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      value = watchbill::json_from_python(source);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static handle from_cpp(const watchbill::Json& source, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return watchbill::json_to_python(source).release();
  }
};
