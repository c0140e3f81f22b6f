#include "plan/fields.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/refusal.hpp"
#include "plan/plan.hpp"

namespace watchbill {
namespace {

std::string describe(const Json& value) {
  if (value.is_null()) return "missing";
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return fmt::format("{:.60}", json_text(value));
}

}  // namespace

Fields::Fields(const Json& object, std::string owner, std::string_view hint)
    : object_(object), owner_(std::move(owner)), hint_(hint) {
  if (!object.is_object()) refuse(fmt::format("it must be an object, but is {}", describe(object)));
}

const Json& Fields::any(const char* name) const {
  static const Json absent;
  const auto found = object_.find(name);
  return found == object_.end() ? absent : *found;
}

Fields Fields::object(const char* name) const {
  if (!any(name).is_object()) refuse_field(name, "an object");
  return {any(name), owner_, hint_};
}

const Json::array_t& Fields::list(const char* name, std::size_t longest) const {
  static const Json::array_t none;
  const Json& value = any(name);
  if (value.is_null()) return none;
  if (!value.is_array()) refuse_field(name, "a list");
  if (value.size() > longest) {
    refuse(fmt::format("'{}' has {} entries, and the limit is {}", name, value.size(), longest));
  }
  return value.get_ref<const Json::array_t&>();
}

std::string Fields::text(const char* name) const {
  const Json& value = any(name);
  if (value.is_null()) return {};
  if (!value.is_string()) refuse_field(name, "text");
  return value.get<std::string>();
}

std::string Fields::required_text(const char* name) const {
  auto value = text(name);
  if (value.empty()) refuse_field(name, "text that is not empty");
  return value;
}

std::vector<std::string> Fields::texts(const char* name) const {
  std::vector<std::string> values;
  for (const Json& value : list(name, most_steps)) {
    if (!value.is_string()) {
      refuse(fmt::format("'{}' must hold only text, but holds {}", name, describe(value)));
    }
    values.push_back(value.get<std::string>());
  }
  return values;
}

std::optional<bool> Fields::flag(const char* name) const {
  const Json& value = any(name);
  if (value.is_null()) return std::nullopt;
  if (!value.is_boolean()) refuse_field(name, "true or false");
  return value.get<bool>();
}

std::optional<std::int64_t> Fields::whole(const char* name, std::int64_t least,
                                          std::int64_t most) const {
  const Json& value = any(name);
  if (value.is_null()) return std::nullopt;
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (number != std::floor(number) || number < static_cast<double>(least) ||
      number > static_cast<double>(most)) {
    refuse_field(name, fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<std::int64_t>(number);
}

std::optional<double> Fields::number(const char* name, std::int64_t most) const {
  const Json& value = any(name);
  if (value.is_null()) return std::nullopt;
  const double number = value.is_number() ? value.get<double>() : -1;
  if (!(number >= 0 && number <= static_cast<double>(most))) {
    refuse_field(name, fmt::format("a number from 0 to {}", most));
  }
  return number;
}

std::optional<Seconds> Fields::seconds(const char* name) const {
  constexpr std::int64_t longest = 1'000'000'000;
  return number(name, longest);
}

void Fields::refuse(std::string_view fault) const {
  throw Refusal(fmt::format("{}: {}", owner_, fault), std::string(hint_));
}

void Fields::refuse_field(const char* name, std::string_view expected) const {
  refuse(fmt::format("'{}' must be {}, but is {}", name, expected, describe(any(name))));
}

}  // namespace watchbill
