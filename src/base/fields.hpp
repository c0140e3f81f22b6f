// Structs that travel as JSON: messages, stored records, and the values that Python passes.
//
// A struct that ends with FIELDS converts to and from Json by its members' names, and
// `base/python_types.hpp` writes its Python type from the same line. So each has one definition,
// and a misspelt field fails the compiler or mypy.
//
//   struct Drop {
//     static constexpr auto type = "drop";  // only for one that is told from others by a "type"
//     std::string key;
//     std::optional<int> process;           // left out of the JSON if it is empty
//     FIELDS(Drop, key, process)
//   };
//
// A field that the JSON lacks, or has as null, keeps its default, so a stored record may gain
// fields. A std::variant of structs that have a `type` is read by that type.
#pragma once

#include <array>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <variant>

#include "base/json.hpp"

// The structured binding fails to compile if a member is missing from the list.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELDS(Struct, ...)                                           \
  static constexpr std::string_view struct_name = #Struct;            \
  static constexpr std::string_view field_names = #__VA_ARGS__;       \
  auto fields() { return std::tie(__VA_ARGS__); }                     \
  [[nodiscard]] auto fields() const { return std::tie(__VA_ARGS__); } \
  __VA_OPT__(                                                         \
      static void has_all_fields(Struct& self) { [[maybe_unused]] auto& [__VA_ARGS__] = self; })

// FIELDS for a message, whose `type` is the struct's own name.
#define MESSAGE(Struct, ...)            \
  static constexpr auto type = #Struct; \
  FIELDS(Struct __VA_OPT__(, ) __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

namespace watchbill {

template <typename T>
concept HasFields = requires { T::field_names; };
template <typename T>
concept HasType = requires { T::type; };

// The key that holds a struct's `type`. A struct may name another in `type_key`.
template <typename T>
inline constexpr const char* type_key = "type";
template <typename T>
  requires requires { T::type_key; }
inline constexpr const char* type_key<T> = T::type_key;

template <typename T>
inline constexpr bool is_optional = false;
template <typename T>
inline constexpr bool is_optional<std::optional<T>> = true;

// An optional field that is written as null when it is empty, instead of being left out.
template <typename T>
struct Nullable : std::optional<T> {
  using std::optional<T>::optional;
  Nullable(std::optional<T> value) : std::optional<T>(std::move(value)) {}

  friend void to_json(Json& json, const Nullable& value) { json = or_null<T>(value); }
  friend void from_json(const Json& json, Nullable& value) {
    value = json.is_null() ? Nullable() : Nullable(json.get<T>());
  }
};

// Calls `take` with the name and the value of each field.
template <typename Struct, typename Take>
void for_each_field(Struct& value, const Take& take) {
  std::string_view names = Struct::field_names;
  [[maybe_unused]] const auto next_name = [&] {
    const auto name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + 2));
    return name;
  };
  std::apply([&](auto&... field) { (take(next_name(), field), ...); }, value.fields());
}

// For std::visit: one lambda for each alternative.
template <typename... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Match(Cases...) -> Match<Cases...>;

}  // namespace watchbill

template <watchbill::HasFields Struct>
struct nlohmann::adl_serializer<Struct> {
  static void to_json(json& object, const Struct& value) {
    object = json::object();
    if constexpr (watchbill::HasType<Struct>) object[watchbill::type_key<Struct>] = Struct::type;
    watchbill::for_each_field(value, [&]<typename T>(std::string_view name, const T& field) {
      if constexpr (!watchbill::is_optional<T>) {
        object[name] = field;
      } else if (field) {
        object[name] = *field;
      }
    });
  }

  static void from_json(const json& object, Struct& value) {
    watchbill::for_each_field(value, [&]<typename T>(std::string_view name, T& field) {
      const auto found = object.find(name);
      if (found == object.end() || found->is_null()) return;
      if constexpr (watchbill::is_optional<T>) {
        field = found->template get<typename T::value_type>();
      } else {
        field = found->template get<T>();
      }
    });
  }
};

template <watchbill::HasType... Structs>
struct nlohmann::adl_serializer<std::variant<Structs...>> {
  static void to_json(json& object, const std::variant<Structs...>& value) {
    std::visit([&](const auto& each) { object = each; }, value);
  }

  static void from_json(const json& object, std::variant<Structs...>& value) {
    using First = std::variant_alternative_t<0, std::variant<Structs...>>;
    const auto& type = object.at(watchbill::type_key<First>).template get_ref<const std::string&>();
    const bool found = ((type == Structs::type && (value = object.get<Structs>(), true)) || ...);
    if (!found) throw std::invalid_argument("no message here has the type '" + type + "'");
  }
};
