// Writing the Python type of each struct that has FIELDS, for mypy to hold the Python side to.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <typeindex>

#include "base/fields.hpp"
#include "base/files.hpp"

namespace watchbill {

class PythonTypes {
 public:
  // Adds the structs, and all that they hold.
  template <typename... Structs>
  void add() {
    (name_of<Structs>(), ...);
  }

  // Adds a name for a std::variant.
  template <typename Variant>
  void add_union(std::string_view name) {
    const auto members = name_of<Variant>();
    text += fmt::format("\n{}: TypeAlias = {}\n", name, members);
  }

  // Adds a struct that holds the keywords for the function `Call::entry`, and writes that call, so
  // that mypy holds the function to those keywords and to `Call::Result`.
  template <typename... Calls>
  void add_calls() {
    (add_call<Calls>(), ...);
  }

  std::string text =
      "# Written from the C++ structs by `make types`. Do not edit it.\n\n"
      "from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, final\n";

 private:
  template <typename Call>
  void add_call() {
    const std::string_view entry = Call::entry;
    const auto keywords = name_of<Call>();
    const auto result = name_of<typename Call::Result>();
    text += fmt::format("\nimport {0}\n\n_{2}: {2}\n_{2}_result: {3} = {0}.{1}(**_{2})\n",
                        entry.substr(0, entry.find(':')), entry.substr(entry.find(':') + 1),
                        keywords, result);
  }

  template <typename... Structs>
  std::string union_of(const std::variant<Structs...>* /*kind*/) {
    return fmt::format("{}", fmt::join(std::array{name_of<Structs>()...}, " | "));
  }

  template <typename T>
  std::string name_of() {
    if constexpr (HasFields<T>) {
      const auto [known, is_new] = defined_.emplace(T::struct_name, typeid(T));
      if (known->second != typeid(T)) {
        throw std::logic_error(fmt::format("two structs are called {}", T::struct_name));
      }
      if (is_new) define<T>();
      return std::string(T::struct_name);
    } else if constexpr (std::is_same_v<T, Json>) {
      return "Any";
    } else if constexpr (std::is_same_v<T, bool>) {
      return "bool";
    } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Path>) {
      return "str";
    } else if constexpr (std::is_floating_point_v<T>) {
      return "float";
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      return Json(T{}).is_string() ? "str" : "int";
    } else if constexpr (requires(T value) { value.has_value(); }) {
      return name_of<typename T::value_type>() + " | None";
    } else if constexpr (requires { typename T::mapped_type; }) {
      return fmt::format("dict[str, {}]", name_of<typename T::mapped_type>());
    } else if constexpr (requires { typename T::value_type; }) {
      return fmt::format("list[{}]", name_of<typename T::value_type>());
    } else {
      return union_of(static_cast<const T*>(nullptr));
    }
  }

  template <typename Struct>
  void define() {
    std::string lines;
    if constexpr (HasType<Struct>) {
      lines = fmt::format("    {}: Literal[\"{}\"]\n", type_key<Struct>, Struct::type);
    }
    const Struct example{};
    for_each_field(example, [&]<typename T>(std::string_view name, const T& /*field*/) {
      const auto kind = name_of<T>();
      lines +=
          fmt::format("    {}: {}\n", name, is_optional<T> ? "NotRequired[" + kind + "]" : kind);
    });
    text += fmt::format("\n@final\nclass {}(TypedDict):{}\n{}", Struct::struct_name,
                        lines.empty() ? " ..." : "", lines);
  }

  std::map<std::string_view, std::type_index> defined_;
};

}  // namespace watchbill
