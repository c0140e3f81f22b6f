// The one JSON type: plans, messages and events are all held in it.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace watchbill {

using Json = nlohmann::json;

// Strict JSON text. Bytes that are not UTF-8, as a log or a file name may hold, become U+FFFD.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// A field that may be absent or null.
template <typename T>
std::optional<T> optional_field(const Json& object, const char* name) {
  const auto found = object.find(name);
  if (found == object.end() || found->is_null()) return std::nullopt;
  return found->template get<T>();
}

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace watchbill
