// Lets bound functions take and return Json, and structs that have FIELDS, as plain Python values.
#pragma once

#include <nanobind/nanobind.h>

#include "base/fields.hpp"

namespace watchbill {

// Takes None, bool, int, float, str, bytes, paths, lists, tuples and dicts. Raises TypeError.
Json json_from_python(nanobind::handle value);
nanobind::object json_to_python(const Json& value);

}  // namespace watchbill

template <typename Plain>
  requires std::is_same_v<Plain, watchbill::Json> || watchbill::HasFields<Plain>
struct nanobind::detail::type_caster<Plain> {
  NB_TYPE_CASTER(Plain, const_name("typing.Any"))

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
