// Reading a stored record that may be damaged. A field that holds the wrong kind of value keeps its
// default, as an absent one does, so that one bad field does not cost the whole record.
#pragma once

#include <vector>

#include "base/fields.hpp"
#include "base/nesting.hpp"

namespace watchbill {

// Moves what it can out of `source`. Returns false, and leaves `value` alone, if that is nothing.
template <typename T>
bool take_leniently(Json& source, T& value) {
  if constexpr (HasFields<T>) {
    if (!source.is_object()) return false;
    for_each_field(value, [&](std::string_view name, auto& field) {
      const auto found = source.find(name);
      if (found != source.end() && !found->is_null()) take_leniently(*found, field);
    });
  } else if constexpr (std::is_same_v<T, Json>) {
    if (nested_beyond(source, deepest_json)) return false;
    value = std::move(source);
  } else if constexpr (requires { value.has_value(); }) {
    typename T::value_type held{};
    if (!take_leniently(source, held)) return false;
    value = std::move(held);
  } else if constexpr (requires { value.emplace_back(); }) {
    if (!source.is_array()) return false;
    value.reserve(source.size());
    for (Json& item : source) take_leniently(item, value.emplace_back());
  } else {
    try {
      value = source.get<T>();
    } catch (const Json::exception&) {
      return false;
    }
  }
  return true;
}

template <HasFields Struct>
Struct read_leniently(Json source) {
  Struct value;
  take_leniently(source, value);
  return value;
}

}  // namespace watchbill
